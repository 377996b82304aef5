"""Small jobs that a queue should take, worked out from its rules."""

from typing import Any

from hpcgen.spec.site import Site
from hpcgen.units import divide_up


def trial_job(site: Site, queue: str | None, nodes: int, gpus_per_node: int) -> dict[str, Any]:
    """The keys of the job nearest to this size that the queue allows. Where it gives whole nodes, all their GPUs."""
    rules = site.rules_for(queue)
    nodes = max(min(nodes, rules.max_nodes or nodes), rules.min_nodes or 1)
    counts = [site.node_types[name].gpus for name in rules.node]
    installed = max(filter(None, counts), default=0) if counts and None not in counts else None
    in_all = None if rules.max_gpus is None else rules.max_gpus // nodes
    wanted = (rules.whole_node and installed) or gpus_per_node
    gpus = min(limit for limit in (wanted, installed, rules.max_gpus_per_node, in_all) if limit is not None)
    gpus = max(gpus, rules.min_gpus_per_node or 0, divide_up(rules.min_gpus or 0, nodes))
    job = {"nodes": nodes, "gpus_per_node": gpus, "launcher": "mpi"}
    if rules.min_cpus and (cpus := divide_up(rules.min_cpus, nodes)) > max(gpus * (rules.cpus_per_gpu or 1), 1):
        job |= {"cpus_per_task": divide_up(cpus, gpus or 1)}
    sizes = [site.node_types[name].usable_cpus for name in rules.node]
    if nodes > 1 and site.settings.fills_nodes and installed and sizes[0]:
        job |= {"gpus_per_node": installed, "cpus_per_task": sizes[0] // installed}
    if ("memory" in rules.require or site.settings.needs_memory) and not rules.memory_per_gpu:
        job |= {"memory": "4GB"}
    return job | {"queue": queue} if queue else job
