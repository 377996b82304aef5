"""The values that sbatch's options take, and which options go together, up to Slurm 26.05."""

import functools

from hpcgen.schedulers.manual import Clash, Manual, Need, Unfit, ValueCheck, written_like
from hpcgen.schedulers.slurm import values
from hpcgen.schedulers.stated import count

# sbatch looks for these before it reads the script.
ONLY_ON_COMMAND_LINE = ("--help", "--usage", "--version", "--wrap")

_COUNTS = """--ntasks --ntasks-per-node --ntasks-per-gpu --ntasks-per-core --ntasks-per-socket --cpus-per-task
    --cpus-per-gpu --mincpus --sockets-per-node --cores-per-socket --threads-per-core --thread-spec"""
_ON_COMMAND_LINE = "If you mean that, give it on sbatch's command line."
_SPREAD = r"(?:\*|block|f?cyclic)"


def _one_of(words: str) -> ValueCheck:
    return written_like(words.replace(" ", "|"), f"Use one of {words.replace(' ', ', ')}.")


def _some_of(words: str) -> ValueCheck:
    return written_like(f"(?:(?:{words.replace(' ', '|')})(?:,|$))+", f"Use some of {words.replace(' ', ', ')}.")


_VALUES: dict[str, ValueCheck] = {
    **dict.fromkeys(_COUNTS.split(), count),
    **dict.fromkeys(("--core-spec", "--segment", "--resv-ports"), functools.partial(count, least=0)),
    **dict.fromkeys(("--time", "--time-min", "--delay-boot"), values.time_limit),
    **dict.fromkeys(("--mem", "--mem-per-cpu", "--mem-per-gpu", "--tmp"), values.megabytes),
    **dict.fromkeys(("--gpus", "--gpus-per-node", "--gpus-per-socket", "--gpus-per-task"), values.gpus),
    **dict.fromkeys(("--begin", "--deadline"), values.moment),
    **dict.fromkeys(("--wait-all-nodes", "--oom-kill-step"), _one_of("0 1")),
    "--nodes": values.node_count,
    "--gres": values.gres,
    "--mail-type": values.mail_types,
    "--signal": values.signal,
    "--dependency": values.dependency,
    "--exclusive": _one_of("user mcs topo allocation exclusive oversubscribe"),
    "--kill-on-invalid-dep": _one_of("yes no"),
    "--no-kill": _one_of("off no set"),
    "--requeue": _one_of("expedite"),
    "--hint": _some_of("compute_bound memory_bound multithread nomultithread"),
    "--gres-flags": _some_of("enforce-binding disable-binding one-task-per-sharing multiple-tasks-per-sharing"),
    "--profile": written_like(".*(?:all|none|energy|task|lustre|network).*", "Use energy, task, lustre or network."),
    "--open-mode": written_like("[at].*", "Use append or truncate."),
    "--switches": written_like("0*[1-9][0-9]*(?:@.*)?", "Write it like `1` or `1@30:00`."),
    "--mem-update": written_like("[0-9]+@.+", "Write a percentage and a time, like `20@10:00`."),
    "--extra-node-info": written_like(r"[0-9*km-]*(?::[0-9*km-]*){0,2}", "Write it like `2:8:1`."),
    "--distribution": written_like(
        rf"plane.*|(?:arbitrary|hostfile|{_SPREAD}(?::{_SPREAD}){{0,2}}|(?:no)?pack)(?:,(?:no)?pack)?",
        "Write it like `block`, `block:cyclic` or `plane=4`.",
    ),
}

MANUAL = Manual(
    values=_VALUES,
    unfit=[
        Unfit("--test-only", "makes sbatch print a start time and queue no job", _ON_COMMAND_LINE),
        Unfit("--gres (?:help|list)|--mem-bind help|--autocomplete", "makes sbatch print a list and queue no job"),
        Unfit("--external", "is for an allocation that runs no script"),
        Unfit("--wait", "makes sbatch wait until the job has ended", _ON_COMMAND_LINE, mild=True),
        Unfit("|".join(ONLY_ON_COMMAND_LINE), "is for sbatch's command line, and does nothing in a script", mild=True),
    ],
    # Memory, and CPUs per task or GPU, are settled where they are read and merged.
    clashes=[
        Clash("--ntasks-per-gpu", "--ntasks-per-node|--gpus-per-task|--gpus-per-socket|--tres-per-task"),
        Clash("--core-spec", "--thread-spec"),
        Clash("--bb", "--bbf"),
        Clash("--exclusive", "--oversubscribe", "Slurm refuses the job from 23.02 on"),
        Clash("--nodes", "--distribution arbitrary", "Slurm refuses the job from 23.11 on"),
        Clash(r"--gres (?:\S*[,/])?gpu\b\S*", "--gpus-per-node", "Slurm refuses the job from 26.05 on", mild=True),
        Clash("--hint", "--ntasks-per-core|--threads-per-core|--extra-node-info", "the hint is ignored", mild=True),
        Clash("--nodelist", "--nodefile", "only the file counts", mild=True),
        Clash("--requeue", "--no-requeue", "only the later one counts", mild=True),
    ],
    needs=[Need("--gpus-per-socket", "--sockets-per-node")],
)
