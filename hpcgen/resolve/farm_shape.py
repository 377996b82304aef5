"""How a farm's members divide its nodes."""

from hpcgen.errors import Report, counted
from hpcgen.model import Launcher, Member
from hpcgen.spec.job import Farm, Job


def tasks_without_launcher(farm: Farm, gpus: int, stated: int | None, report: Report) -> int:
    """Each member is one task."""
    slots = max(1, gpus // (farm.gpus or 1))
    if stated and stated != slots:
        message = f"a node runs {counted(slots, 'member')} at once, and without a launcher each is one task"
        report.error("task-count", "tasks_per_node", message, "Leave it out, or name a `launcher`.")
    return slots


def divide(
    job: Job, farm: Farm, launcher: Launcher, units: int, ranks: int, cpus_per_rank: int, report: Report
) -> tuple[Member, int, int]:
    """A member's size, and then a node's ranks and the CPUs of each. `units` are a node's GPUs, or else its CPUs."""
    has_gpus = bool(job.gpus or job.gpus_per_node)
    key, noun = ("farm.gpus", "GPU") if has_gpus else ("farm.cpus", "CPU")
    size = _size(job, farm, has_gpus, report)
    nodes, each = max(1, size // units), min(size, units)
    if size > units * job.nodes:
        remedy = f"Ask for more with `{'gpus' if has_gpus else 'cpus'}_per_node` or `nodes`."
        report.error("task-count", key, f"a member needs {size}, and the job has only {units * job.nodes}", remedy)
    elif size % units if size > units else has_gpus and units % size:
        message = f"{size} neither divides a node's {counted(units, noun)} nor is a multiple of them"
        report.error("task-count", key, message)
    elif job.nodes % nodes:
        message = f"members of {nodes} nodes leave {job.nodes % nodes} of the job's {job.nodes} idle"
        report.note("idle-gpus", "nodes", message, kind="idle nodes")
    slots = units // each
    if not has_gpus:
        cpus_per_rank = each if launcher.name == "none" else _cpus_per_rank(job, each, report)
        ranks = slots * (each // cpus_per_rank)
    elif ranks % slots:
        message = f"a node's {counted(ranks, 'rank')} do not divide over its {slots} members"
        report.error("task-count", "tasks" if job.tasks else "tasks_per_node", message, f"Write a multiple of {slots}.")
    return Member(nodes, each, max(1, ranks // slots)), ranks, cpus_per_rank


def _size(job: Job, farm: Farm, has_gpus: bool, report: Report) -> int:
    if has_gpus and farm.cpus:
        remedy = "Members get the cores next to their GPUs. Ask for more with `cpus_per_task`."
        report.error("conflict", "farm.cpus", "this is for a job without GPUs", remedy)
    elif farm.gpus and not has_gpus:
        report.error("conflict", "farm.gpus", "the job asks for no GPU", "Add `gpus_per_node`.")
    return (farm.gpus if has_gpus else farm.cpus or _cpus_of_one_task(job)) or 1


def _cpus_of_one_task(job: Job) -> int | None:
    """Alone, `cpus_per_task` only says how many CPUs the node has."""
    return job.cpus_per_task if job.tasks or job.tasks_per_node or job.cpus_per_node else None


def _cpus_per_rank(job: Job, of_member: int, report: Report) -> int:
    if of_member % (cpus := _cpus_of_one_task(job) or 1):
        message = f"a member's {counted(of_member, 'CPU')} do not divide into ranks of {cpus}"
        report.error("task-count", "farm.cpus", message, f"Write a multiple of {cpus}.")
        return 1
    return cpus
