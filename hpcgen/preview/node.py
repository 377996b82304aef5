"""The node on which a plan is shown, and which of its GPUs the job is taken to hold."""

from dataclasses import replace

from hpcgen.errors import Origin, counted, refusal
from hpcgen.model import Plan
from hpcgen.schedulers.local.gpus import inherited_gpus
from hpcgen.topology.assume import with_cores
from hpcgen.topology.machine import read_machine
from hpcgen.topology.model import Gpu, Topology
from hpcgen.topology.saved import read_topology
from hpcgen.units import divide_up, format_ids

MAX_CPUS = 4096
MAX_RANKS = 1024
# Dealing threads to more ranks than there are CPUs takes long, and shows little.
MAX_CROWDED_RANKS = 256
THIS_MACHINE = "this machine"
MADE_UP = "an assumed node; give --topology FILE to see a real one"


def node_for(plan: Plan, file: str | None) -> Topology:
    """From the file, else the profile's node type, else this machine for a local job, else made up to fit."""
    cpus = max(plan.request.cpus_per_node, (plan.node and plan.node.cpus) or 0)
    if cpus > MAX_CPUS or max(plan.ranks_per_node, plan.request.gpus_per_node) > MAX_RANKS:
        message = f"a node of more than {MAX_CPUS} CPUs, or {MAX_RANKS} ranks or GPUs, cannot be drawn"
        raise refusal(message, "`hpcgen render` has no such limit.")
    if file is not None:
        node = with_cores(read_topology(file))
        if len(node.gpus) < plan.request.gpus_per_node:
            message = f"this node has {counted(len(node.gpus), 'GPU')}, but the job takes {plan.request.gpus_per_node}"
            raise refusal(message, "Give the topology of the nodes that it will run on.", Origin(node.source))
    elif plan.node and (plan.node.cpus or plan.node.gpu_cpus):
        node = _described(plan, f"the node type in profile {plan.profile.name}")
    elif not plan.scheduler.allocates:
        node = replace(read_machine(), source=THIS_MACHINE)
    else:
        node = _described(plan, MADE_UP)
    if len(node.node_of) > MAX_CPUS:
        raise refusal(f"a node of more than {MAX_CPUS} CPUs cannot be drawn", origin=Origin(node.source))
    if plan.ranks_per_node > max(len(node.node_of), MAX_CROWDED_RANKS):
        has = counted(len(node.node_of), "CPU")
        message = f"this node has {has}, but the job has {plan.ranks_per_node} ranks on each"
        raise refusal(message, "Give the topology of the nodes that it will run on.", Origin(node.source))
    reserved = set(plan.node.reserved_cpus if plan.node else ())
    cores = (core for numa in node.nodes for core in numa.cores if not reserved.isdisjoint(core))
    return replace(node, off_limits=node.off_limits.union(*cores))


def _described(plan: Plan, source: str) -> Topology:
    """A node with the profile's figures, and the job's where it has none."""
    kind = plan.node
    count = max((kind and kind.gpus) or 0, plan.request.gpus_per_node)
    threads = kind.threads_per_core if kind else 1
    near = kind.gpu_cpus if kind else ()
    cpus, assumptions = (kind and kind.cpus) or 0, []
    if not cpus and not near:
        cpus = divide_up(plan.request.cpus_per_node, max(count, 1) * threads) * max(count, 1) * threads
        assumptions.append(f"the node has {counted(cpus, 'CPU')} and {counted(count, 'GPU')}")
    if count and not near:
        cores = max(cpus // threads, 1)
        near = tuple(
            tuple(range(index * cores // count, max((index + 1) * cores // count, index * cores // count + 1)))
            for index in range(count)
        )
        assumptions.append("GPUs and cores are in the same order, as they rarely are; the job looks it up on the node")
    gpus = tuple(Gpu(index, cpus=near[index] if index < len(near) else ()) for index in range(max(count, len(near))))
    node = with_cores(Topology(source, gpus, vendor=plan.vendor, assumptions=tuple(assumptions)), cpus, threads)
    return replace(node, numa_numbers_known=False)


def held_gpus(plan: Plan, node: Topology) -> tuple[dict[str, Gpu | None], list[str]]:
    """The job's GPU list with the GPU that each entry names, and what had to be assumed."""
    count = plan.request.gpus_per_node
    if not plan.scheduler.allocates and (entries := plan.job.gpu.include or inherited_gpus(plan.gpu_variable)):
        return {entry: _named(entry, node) for entry in entries[:count]}, []
    held: dict[str, Gpu | None] = {str(gpu.index): gpu for gpu in node.gpus[:count]}
    if 0 < count < len(node.gpus):
        return held, [f"the job gets GPU{'s' * (count > 1)} {format_ids(gpu.index for gpu in node.gpus[:count])}"]
    return held | dict.fromkeys(map(str, range(len(held), count))), []


def _named(entry: str, node: Topology) -> Gpu | None:
    return next((gpu for gpu in node.gpus if entry == str(gpu.index) or (gpu.uuid or "").startswith(entry)), None)
