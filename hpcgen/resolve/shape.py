"""How many ranks, CPUs and GPUs a job has on each node."""

from collections.abc import Iterable
from typing import NamedTuple

from hpcgen.errors import Report, counted
from hpcgen.model import Launcher, Member, Request
from hpcgen.resolve.farm_shape import divide, tasks_without_launcher
from hpcgen.spec.fields import Memory
from hpcgen.spec.job import Job
from hpcgen.spec.site import NodeType, Rules, Site
from hpcgen.units import divide_up


class Shape(NamedTuple):
    request: Request
    ranks_per_node: int
    cpus_per_rank: int
    ranks_follow_cpus: bool
    member: Member | None = None


def resolve_shape(job: Job, launcher: Launcher, rules: Rules, node: NodeType | None, report: Report) -> Shape:
    gpus = _per_node(job, "gpus", report) or 0
    stated_ranks = _per_node(job, "tasks", report)
    if job.farm and gpus and launcher.name == "none":
        ranks = tasks_without_launcher(job.farm, gpus, stated_ranks, report)
    elif stated_ranks or launcher.name == "none":
        ranks = stated_ranks or 1
    else:
        ranks = gpus or max(1, (job.cpus_per_node or 1) // (job.cpus_per_task or 1))
    cpus_per_rank = job.cpus_per_task or max(1, _default_cpus(job, gpus, rules, node) // ranks)
    if job.cpus_per_node and ranks * cpus_per_rank > job.cpus_per_node:
        message = f"{counted(ranks, 'rank')} of {counted(cpus_per_rank, 'CPU')} do not fit in {job.cpus_per_node}"
        report.error("task-count", "cpus_per_node", message, f"Write {ranks * cpus_per_rank}, or leave it out.")
    cpus = max(job.cpus_per_node or 0, ranks * cpus_per_rank)
    member = None
    if job.farm:
        member, ranks, cpus_per_rank = divide(job, job.farm, launcher, gpus or cpus, ranks, cpus_per_rank, report)

    memory = job.memory
    if not memory and gpus and rules.memory_per_gpu:
        memory = Memory(rules.memory_per_gpu * gpus)
    elif memory and memory.per == "gpu" and not gpus:
        report.error(
            "conflict", "memory", "this is an amount for each GPU, but the job asks for none", "Add `gpus_per_node`."
        )
    elif memory and memory.per == "task":
        memory = Memory(memory.megabytes * ranks)
    request = Request(
        job.nodes,
        1 if launcher.per_node else ranks,
        cpus,
        gpus,
        memory,
        job.walltime,
        job.gpu.mode,
        job.gpu.dedicated,
        job.gpu.model if gpus else None,
    )
    return Shape(request, ranks, cpus_per_rank, launcher.per_node and not (stated_ranks or gpus or member), member)


def fewest_nodes(job: Job, site: Site, rules: Rules, report: Report) -> int:
    """For a job that gives only a total of GPUs, which no node of the site has."""

    def sizes(names: Iterable[str]) -> list[int | None]:
        return [site.node_types[name].for_model(job.gpu.model).gpus for name in names]

    total, anywhere = job.gpus or 0, sizes(site.node_types)
    limits = [each.max_gpus_per_node or site.max_gpus_per_node for each in site.queues.values() or [site]]
    if not any(known and all(size is not None and size < total for size in known) for known in (anywhere, limits)):
        return 1
    most = min(filter(None, [max(filter(None, sizes(rules.node)), default=0), rules.max_gpus_per_node]), default=total)
    each = next(size for size in range(min(most, total), 0, -1) if not total % size)
    if total // each > divide_up(total, most):
        message = f"{total} divide evenly only over {total // each} nodes, with {each} on each"
        remedy = f"Write {most * divide_up(total, most)}, or add `nodes: {total // each}`."
        report.error("task-count", "gpus", message, remedy)
    return total // each


def _per_node(job: Job, what: str, report: Report) -> int | None:
    total: int | None = getattr(job, what)
    each: int | None = getattr(job, f"{what}_per_node")
    if total is None:
        return each
    if each is not None and each * job.nodes != total:
        remedy = "Give only one of the two."
        if each and not total % each and total:
            remedy = f"Add `nodes: {total // each}`, or give only one of the two."
        message = f"{counted(job.nodes, 'node')} with {each} each make {each * job.nodes}, not {total}"
        report.error("task-count", what, message, remedy)
    elif total % job.nodes:
        below = total - total % job.nodes
        nearest = filter(None, (below, below + job.nodes))
        remedy = f"Write {' or '.join(map(str, nearest))}, or use `{what}_per_node`."
        report.error("task-count", what, f"{total} do not divide evenly over {job.nodes} nodes", remedy)
    return divide_up(total, job.nodes) if each is None else each


def _default_cpus(job: Job, gpus: int, rules: Rules, node: NodeType | None) -> int:
    if job.cpus_per_node:
        return job.cpus_per_node
    if gpus and rules.cpus_per_gpu:
        return gpus * rules.cpus_per_gpu
    return (node and (job.exclusive or rules.whole_node) and node.usable_cpus) or 1
