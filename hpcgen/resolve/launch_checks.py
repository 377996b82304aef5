"""What the batch shell does that the ranks would not see, or would see wrongly."""

from __future__ import annotations

import functools
import re
import shlex
import shutil

from hpcgen.errors import Report
from hpcgen.files import TEMPLATES
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import BEFORE_COMMAND, LAUNCH, calls_launch, other_shell, skeleton

_LAUNCHER_PROGRAM = (
    r"(?:[^\s;&|]*/)?(srun|mpirun\S*|mpiexec\S*|jsrun|blaunch|torchrun|deepspeed|accelerate launch"
    r"|python[\d.]* +-m +torch\.distributed\.(?:run|launch))(?!\S)"
)
# Programs that start another, with the options and numbers that they take.
_STARTERS = r"(?:(?:exec|command|env|nohup|nice|timeout|stdbuf|launch|/\S*/time)(?:[ \t]+(?:[-\d]\S*|\w+=\S*))*[ \t]+)*"
_SCHEDULERS_LAUNCHER = re.compile(rf"(?m){BEFORE_COMMAND}{_STARTERS}(?:[^\s;&|]*/)?(srun|jsrun|blaunch)(?![^\s;&|)])")
_DEFINES = r"\b{0} *\(\)|\bfunction +{0}\b"
_LOOKS_FIRST = r"\b(?:command +-v|which|type|hash)\b.* {0}\b|(?:-[nzv]|\[) +\W*(?:SLURM_JOB_?ID|LSB_JOBID)\b"
_OPTIONS = r"(?:\s+--(?:nodes|tasks)[ =]+\S+)*"
_MAY_LAUNCH = re.compile("run|launch|mpiexec|deepspeed")
_RANK_VARIABLE = (
    r"\$\{?(HPCGEN_(?:LOCAL_)?(?:RANK|SIZE)|HPCGEN_GPU|(?:LOCAL_|NODE_|PMI_|OMPI_COMM_WORLD_(?:LOCAL_)?)RANK"
    r"|SLURM_(?:PROC|LOCAL)ID|MPI_LOCALRANKID)\b"
)


def check_launches(plan: Plan, keys: dict[str, str], report: Report) -> None:
    """`keys` holds the text of each shell key that the job has."""
    job = plan.job
    if job.command:
        _check_command(plan, report)
    listed = {"command": shlex.join(job.command)} if isinstance(job.command, tuple) else {}
    for key, code in (keys | listed).items():
        if "run" in code or "blaunch" in code:
            _check_scheduler(plan, key, code, report)
    if job.script and plan.launches:
        _check_calls(plan, report)
    for name, value in job.env.items():
        if value and "$" in value and (early := _rank_variable(plan, value.replace("$$", ""))):
            message = f"`env` is evaluated once, before there are ranks, so ${early} is not a rank's own"
            report.error(f"env.{name}", message, f"Set it in the command, like `{name}=${early} ./program`.")
    for key in keys.keys() & {"init", "setup", "cleanup"}:
        if calls_launch(keys[key]) and not (job.script and plan.launches):
            report.error(key, "`launch` exists only in a job with a `script` that calls it", "Move these lines there.")
    if plan.launches and (plan.launcher.name != "none" or job.checkpoint or job.container.image):
        for key in keys.keys() & {"init", "setup", "script"}:
            _check_variables(plan, key, keys[key], report)


def _check_command(plan: Plan, report: Report) -> None:
    command = plan.job.command or ""
    text = command if isinstance(command, str) else " ".join(command[:3])
    if not _MAY_LAUNCH.search(text) or not (
        found := re.search(f"(?m){BEFORE_COMMAND}{_LAUNCHER_PROGRAM}", skeleton(text))
    ):
        return
    if plan.launcher.name != "none":
        _refuse_nested("command", found[1], report)
    elif re.match("srun|jsrun|mpi", found[1]) and not plan.raw_roles & {"nodes", "tasks"}:
        message = f"the header asks for one task, and nothing gives {found[1]}'s ranks their own GPUs or cores"
        report.note("command", message, "Write only the program, with `launcher: mpi`.")


def _check_scheduler(plan: Plan, key: str, code: str, report: Report) -> None:
    """Another scheduler's launcher is not found, and without `strict` the job would succeed all the same."""
    job, interpreter = plan.job, other_shell(plan.job)
    if key in ("command", "script") and interpreter and not any(word.endswith("sh") for word in interpreter):
        return
    own_lines = "\n".join((plan.site.setup, job.init, job.setup, code))
    for name in sorted(set(_SCHEDULERS_LAUNCHER.findall(skeleton(code))) - plan.scheduler.launchers):
        # It may be there after all: this machine may be a node of an allocation, or the job may define it.
        if (not plan.scheduler.allocates and shutil.which(name)) or re.search(_DEFINES.format(name), own_lines):
            continue
        say = report.note if re.search(_LOOKS_FIRST.format(name), code) else report.error
        say(key, f"{plan.scheduler.title} has no {name}", "Use `launcher: mpi`, and `launch PROGRAM` in a script.")


def _refuse_nested(key: str, launcher: str, report: Report) -> None:
    remedy = "Write only the program; `launcher` starts it. Options go in `launcher_args`."
    report.error(key, f"every rank would start its own `{launcher}`", remedy)


def _check_calls(plan: Plan, report: Report) -> None:
    for call in re.finditer(LAUNCH, skeleton(plan.job.script, keep_variables=True)):
        words = re.split(r"[;|]|&&", call["rest"])[0]
        piped_in = call[0].startswith("|") and call.string[call.start() - 1] != "|"
        if piped_in or re.search(r"<(?![(<]|\s*/dev/null)|<<", words):
            remedy = "Redirect inside the rank: `launch bash -c './program < input'`."
            report.error("script", "ranks get no standard input from `launch`, so that loops keep theirs", remedy)
        if early := _rank_variable(plan, words):
            remedy = f"Let each rank expand it: `launch bash -c './program ${early}'`."
            report.error("script", f"the script expands ${early} once, before there are ranks", remedy)
        nested = re.match(rf"{_OPTIONS}(?:\s+--)?\s+{_LAUNCHER_PROGRAM}", words)
        if nested and plan.launcher.name != "none":
            _refuse_nested("script", nested[1], report)
        if option := re.match(_OPTIONS + r"\s+(-(?!-(?:nodes|tasks)?\b|-\s|-$)\S+)", words):
            remedy = "It takes --nodes and --tasks. The launcher's own options go in `launcher_args`."
            report.error("script", f"`launch` has no option {option[1]}", remedy)
        takes_some_nodes = plan.request.nodes > 1 and re.match(r"\s+--(?:nodes|tasks)", words)
        if re.search(r"(?<![>&|])&(?![>&])", call["rest"]) and not takes_some_nodes:
            remedy = "Give each its own with `--nodes`, or start all in one `launch` and choose work by HPCGEN_RANK."
            report.note("script", "launches that run at the same time on a node get the same GPUs and cores", remedy)


def _rank_variable(plan: Plan, text: str) -> str | None:
    """The first variable in the text that only a rank has, unless the job assigns it itself."""
    job = plan.job
    swept = [axis.name for axis in job.sweep.axes] if job.sweep else []
    # Elsewhere RANK is as likely to be a matrix's.
    names = re.findall(_RANK_VARIABLE, text) + re.findall(r"\$\{?(RANK)\b", text) * plan.launcher.meets_at_port
    for name in names:
        assigns = re.search(rf"\b{name}=|\b(?:for|read)\b[^;\n$]*\b{name}\b", f"{job.init}\n{job.setup}\n{job.script}")
        if not assigns and name not in job.env and name not in swept:
            return str(name)
    return None


def _check_variables(plan: Plan, key: str, code: str, report: Report) -> None:
    bare = skeleton(code, keep_variables=True)
    for line in re.findall(r"(?m)^(?:export +)?\w+=\S*", bare):
        if early := _rank_variable(plan, line):
            remedy = "Assign it in the command that each rank runs."
            report.error(key, f"this runs once, before there are ranks, so ${early} is not a rank's own", remedy)
    for names in re.findall(r"\b(?:readonly|(?:declare|typeset) +-\w*r\w*) +([^;\n]*)", bare):
        for name in sorted(_runtime_names().intersection(word.partition("=")[0] for word in names.split())):
            message = f"the script's own functions have a variable `{name}`, which read-only would break"
            report.error(key, message, "Rename it, or leave it writable.")


@functools.cache
def _runtime_names() -> frozenset[str]:
    text = "".join(path.read_text(encoding="utf-8") for path in (TEMPLATES / "runtime").glob("*.sh"))
    declared = " ".join(re.findall(r"(?m)(?:(?<=^    local ).*|(?<=\bfor )\w+(?= in ))", text))
    return frozenset(re.findall(r"(?<!\S)[a-z]\w*(?=[= ]|$)", declared))
