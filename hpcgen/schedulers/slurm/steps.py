"""What every job step needs: the start of its srun line, and no options from elsewhere."""

from __future__ import annotations

import functools

from hpcgen.model import Code, Counts, Plan
from hpcgen.shell import quoting

# srun takes these options from SLURM_* variables too.
_FROM_VARIABLES = """--mem-per-cpu --mem-per-gpu --gpus --gpus-per-node --gpus-per-task --gpus-per-socket --gpu-bind
    --tres-bind --tres-per-task --cpus-per-gpu --ntasks-per-gpu --distribution --hint --cpu-bind"""
_VARIABLES = {option: option[2:].upper().replace("-", "_") for option in _FROM_VARIABLES.split()}
_VARIABLES["--mem"] = "MEM_PER_NODE"


def forget_outer_job(plan: Plan) -> tuple[str, ...]:
    return _unset_all_but(frozenset(directive.option for directive in plan.directives))


@functools.lru_cache(maxsize=16)
def _unset_all_but(options: frozenset[str]) -> tuple[str, ...]:
    names = [f"SLURM_{name}" for option, name in _VARIABLES.items() if option not in options]
    return (
        "# A job that was submitted from another has its options here, and srun would obey them.",
        quoting.statement(["unset", *names]),
    )


def srun(plan: Plan, counts: Counts, cpus_per_task: int) -> Code:
    """The words from srun on, one in each of `lines`."""
    words = [
        quoting.quote(plan.program("srun")),
        f"--nodes={counts.nodes}",
        f"--ntasks={counts.total}",
        f"--ntasks-per-node={counts.per_node}",
        # Slurm 22.05 and 23.02 do not carry this over from the header.
        f"--cpus-per-task={cpus_per_task}",
        # After `sbatch --export=NONE`, tasks would otherwise lose even PATH.
        "--export=ALL",
        "--kill-on-bad-exit=1",
    ]
    if not counts.nodes.isdigit():
        words.append('--nodelist="$(hpcgen_list_hosts)"')
    if plan.request.gpus_per_node and plan.site.slurm.gpu_request == "step":
        words.append(f"--gpus-per-node={plan.request.gpus_per_node}")
    if plan.uses_mps:
        words.append("--overlap")  # with the step that holds the daemons
    return Code(tuple(words), () if counts.nodes.isdigit() else ("hosts",))
