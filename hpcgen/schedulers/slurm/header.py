"""The `#SBATCH` directives for a plan."""

import re

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan
from hpcgen.spec.job import Job
from hpcgen.spec.schedulers import BATCH_SYSTEMS, sections
from hpcgen.units import format_size

MAX_WARNING_SECONDS = 65535
MAX_NAME_BYTES = 1024

_DEPENDENCY = {"ok": "afterok", "failed": "afternotok", "any": "afterany", "each": "aftercorr"}


def directives(plan: Plan, report: Report) -> list[Directive]:
    job = plan.job
    if len(plan.name.encode()) > MAX_NAME_BYTES:
        report.error("bad-value", "name", f"Slurm takes at most {MAX_NAME_BYTES} bytes for a name", "Shorten it.")
    named = (
        ("--job-name", plan.name, "name"),
        ("--partition", plan.queue, "queue"),
        ("--qos", plan.qos, "qos"),
        ("--account", job.account, "account"),
        ("--reservation", job.reservation, "reservation"),
        ("--constraint", _constraint(plan), "constraint"),
        ("--time", job.walltime and _clock(job.walltime), "walltime"),
    )
    header = [Directive(option, value, key) for option, value, key in named if value]
    header += _shape(plan) + _memory(plan)
    header += _gpus(plan, report) if plan.request.gpus_per_node else []
    header += [Directive("--exclusive")] if job.exclusive else []
    for option, path, key in (("--output", plan.output, "output"), ("--error", plan.error, "error")):
        if path and "\\" in path:
            report.error(
                "log-name", key, "Slurm drops a backslash from a log path, and then expands no pattern", "Remove it."
            )
        header += [Directive(option, path, key)] if path else []
    # Otherwise a requeue, or another job with the same log, would empty it.
    header.append(Directive("--open-mode", "append"))
    if job.mail:
        header += [Directive("--mail-user", job.mail.to, "mail.to")] if job.mail.to else []
        header += [Directive("--mail-type", ",".join(job.mail.when).upper())] if job.mail.when else []
    if plan.array:
        at_once = f"%{plan.array.at_once}" if plan.array.at_once else ""
        header.append(Directive("--array", plan.array.spell() + at_once))
    awaited = {word: [id.job for id in getattr(job.after, key)] for key, word in _DEPENDENCY.items()}
    if waits := [":".join([word, *ids]) for word, ids in awaited.items() if ids]:
        # Without the second, a job whose condition can never hold waits for ever.
        header += [Directive("--dependency", ",".join(waits)), Directive("--kill-on-invalid-dep", "yes")]
    if job.checkpoint:
        if job.checkpoint.before > MAX_WARNING_SECONDS:
            report.error("bad-value", "checkpoint.before", "Slurm warns at most 18 hours ahead", "Give a shorter time.")
        header.append(Directive("--signal", f"B:{warning_signal(job)}@{job.checkpoint.before}"))
        header += [Directive("--requeue")] if job.checkpoint.requeue else []
    # sbatch also obeys #BSUB and #PBS lines, even inside here-documents.
    return [*header, Directive("--ignore-pbs")]


def warning_signal(job: Job) -> str:
    """The program's own signal, unless the script could not tell it from a cancellation."""
    return job.checkpoint.signal if job.checkpoint and job.checkpoint.signal.startswith("USR") else "URG"


def _clock(seconds: int) -> str:
    days, rest = divmod(seconds, 86400)
    return f"{f'{days}-' if days else ''}{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def _constraint(plan: Plan) -> str:
    alias = plan.site.gpu_models.get(plan.request.gpu_model or "")
    wanted = [text for text in (plan.job.constraint, alias and alias.constraint) if text]
    return "&".join(f"({text})" if "|" in text and len(wanted) > 1 else text for text in wanted)


def _shape(plan: Plan) -> list[Directive]:
    request = plan.request
    share, left_over = divmod(request.cpus_per_node, request.tasks_per_node)
    return [
        Directive("--nodes", str(request.nodes)),
        # Given only a total, Slurm spreads the tasks unevenly.
        Directive("--ntasks-per-node", str(request.tasks_per_node)),
        Directive("--cpus-per-task", str(share)),
        *[Directive("--mincpus", str(request.cpus_per_node))] * bool(left_over),
    ]


def _memory(plan: Plan) -> list[Directive]:
    if not (memory := plan.request.memory):
        return []
    if not memory.megabytes:
        return [Directive("--mem", "0")]
    if memory.per == "cpu" or (memory.per == "gpu" and plan.settings.gpu_request != "step"):
        return [Directive(f"--mem-per-{memory.per}", format_size(memory.megabytes).removesuffix("B"))]
    return [Directive("--mem", format_size(plan.request.memory_per_node or 0).removesuffix("B"))]


def _gpus(plan: Plan, report: Report) -> list[Directive]:
    """Always per node: `--gpus-per-task` puts each task in a cgroup of its own, which breaks NCCL and CUDA IPC."""
    _note_what_slurm_lacks(plan, report)
    model, count = plan.request.gpu_model, plan.request.gpus_per_node
    if alias := plan.site.gpu_models.get(model or ""):
        model = alias.gres
    if model and not re.fullmatch(r"[\w.+-]+", model, re.ASCII):
        report.error("bad-value", "gpu.model", f"`{model}` is not a GRES type", "`sinfo -o %G` lists the types.")
    kind = f"{model}:" if model else ""
    spelling = plan.settings.gpu_request
    if spelling == "step":
        return []
    if spelling == "gres":
        return [Directive("--gres", f"gpu:{kind}{count}", "gpu.model")]
    # Over several nodes, `--gpus` may be spread unevenly.
    option = "--gpus" if spelling == "gpus" and plan.request.nodes == 1 else "--gpus-per-node"
    return [Directive(option, f"{kind}{count}", "gpu.model")]


def _note_what_slurm_lacks(plan: Plan, report: Report) -> None:
    gpu = plan.job.gpu
    lacking = (
        ("mode", gpu.mode != "shared", "the site sets the compute mode on Slurm"),
        ("dedicated", not gpu.dedicated, "Slurm never gives a job's GPUs to another"),
        ("per_socket", gpu.per_socket, "Slurm chooses the sockets"),
        ("nvlink", gpu.nvlink, "Slurm cannot be asked for linked GPUs, though it prefers them"),
        ("memory", gpu.memory, "Slurm cannot choose GPUs by memory; `gpu.model` or `constraint` can"),
    )
    for key, given, reason in lacking:
        if given:
            others = sections(each for each in BATCH_SYSTEMS if f"gpu.{key}" in each.terms)
            report.note("ignored-key", f"gpu.{key}", f"ignored: {reason}", f"Move it under {others} to silence this.")
    if gpu.mig:
        report.error(
            "unsupported", "gpu.mig", "Slurm names MIG devices by their GRES type", "Use `gpu.model`, like `1g.10gb`."
        )
