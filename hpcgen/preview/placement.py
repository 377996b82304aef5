"""Each rank's GPUs and cores on one node, and what is worth saying about them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from hpcgen.errors import Diagnostic, counted, note
from hpcgen.model import Plan
from hpcgen.preview.arrays import array_as_json
from hpcgen.preview.node import THIS_MACHINE, held_gpus, node_for
from hpcgen.topology.model import Gpu, Topology
from hpcgen.topology.runtime import Share, share_out
from hpcgen.units import format_ids


class Rank(NamedTuple):
    """`cpus` is empty if the script does not bind. `far` are those of them that are not next to its GPUs."""

    local_rank: int
    gpus: tuple[str, ...]
    cpus: tuple[int, ...]
    far: tuple[int, ...]
    numa: int | None


class Preview(NamedTuple):
    plan: Plan
    node: Topology
    gpus: Mapping[str, Gpu | None]
    ranks: list[Rank]
    notes: list[Diagnostic]


def preview(plan: Plan, topology_file: str | None = None) -> Preview:
    node = node_for(plan, topology_file)
    held, assumptions = held_gpus(plan, node)
    gpus = [gpu or Gpu(-1) for gpu in held.values()]
    lost = [entry for entry, gpu in zip(held, gpus, strict=True) if not _is_located(gpu, node)]
    wants_binding = plan.job.bind != "none" if plan.farm else plan.bind == "gpu"
    binds = wants_binding and not lost

    ranks = []
    for number, share in enumerate(_shares(plan, node, gpus)):
        near = {cpu for position in share.gpus for cpu in gpus[position].cpus}
        cores = (core for numa in node.nodes for core in numa.cores if near.isdisjoint(core))
        cpus = share.cpus if binds else ()
        far = tuple(cpu for core in cores for cpu in core if cpu in cpus) if near else ()
        entries = tuple(list(held)[share.gpus.start : share.gpus.stop])
        ranks.append(Rank(number, entries, cpus, far, share.numa if binds else None))

    if binds and not plan.whole_node and plan.request.cpus_per_node < len(node.node_of.keys() - node.off_limits):
        asked = f"the job's {plan.request.cpus_per_node}"
        assumptions.append(f"every core is allowed; if only {asked} are, the ranks share those")
    shown = Preview(plan, replace(node, assumptions=(*node.assumptions, *assumptions)), held, ranks, [*node.notes])
    if node.source == THIS_MACHINE and (absent := [entry for entry, gpu in held.items() if not gpu]):
        shown.notes.append(note(f"this machine lists no GPU {', '.join(absent)}", "For another, give --topology FILE."))
    elif lost and wants_binding:
        shown.notes.append(note(f"no cores are shown, since it is not known which are next to GPU {', '.join(lost)}"))
    return shown._replace(notes=[*shown.notes, *_findings(shown)])


def _shares(plan: Plan, node: Topology, gpus: list[Gpu]) -> list[Share]:
    """Those of a node's ranks, or of its slots in a farm."""
    if not plan.farm:
        return share_out(node, gpus, plan.ranks_per_node, plan.cpus_per_rank)
    size, count = plan.farm.member.units, plan.units_per_node
    units = share_out(node, gpus, count, max(1, plan.request.cpus_per_node // count))
    return [
        Share(
            range(some[0].gpus.start, some[-1].gpus.stop),
            tuple(sorted({cpu for unit in some for cpu in unit.cpus})),
            some[0].numa if len({unit.numa for unit in some}) == 1 else None,
        )
        for some in (units[first : first + size] for first in range(0, count, size))
    ]


def _is_located(gpu: Gpu, node: Topology) -> bool:
    """A kernel that cannot tell lists every CPU, on however many NUMA nodes."""
    return bool(gpu.cpus) and not (gpu.bus_id and gpu.numa is None and not node.home(gpu))


def _findings(shown: Preview) -> Iterator[Diagnostic]:
    plan, ranks = shown.plan, shown.ranks
    used = {entry for rank in ranks for entry in rank.gpus}
    if idle := [entry for entry in shown.gpus if entry not in used]:
        yield note(
            f"no rank gets GPU {', '.join(idle)}: {len(shown.gpus)} GPUs do not divide over {len(ranks)} ranks",
            f"Ask for {counted(len(used), 'GPU')} on each node, or for {len(shown.gpus)} tasks.",
        )
    if plan.whole_node and plan.scheduler.allocates and len(shown.gpus) < len(shown.node.gpus):
        yield note(
            f"the job holds whole nodes, but leaves {len(shown.node.gpus) - len(shown.gpus)} of the "
            f"{len(shown.node.gpus)} GPUs on each idle"
        )
    if far := [rank for rank in ranks if rank.far]:
        fewest = min(len(rank.cpus) - len(rank.far) for rank in far)
        yield note(
            f"{_ranks(plan, far)} some cores that are not next to the GPU",
            f"With `cpus_per_task: {fewest}`, all are." if 0 < fewest < plan.cpus_per_rank else "",
        )
    if short := [rank for rank in ranks if 0 < len(rank.cpus) < plan.cpus_per_rank]:
        yield note(
            f"{_ranks(plan, short)} fewer than the {plan.cpus_per_rank} CPUs asked for: the node shown has too few"
        )


def _ranks(plan: Plan, ranks: list[Rank]) -> str:
    numbers, noun = format_ids(rank.local_rank for rank in ranks), "slot" if plan.farm else "rank"
    return f"{noun}s {numbers} get" if len(ranks) > 1 else f"{noun} {numbers} gets"


def _places(shown: Preview, number: str) -> list[dict[str, object]]:
    return [
        {
            number: rank.local_rank,
            "gpus": list(rank.gpus),
            "cpus": format_ids(rank.cpus) or None,
            "numa": rank.numa if shown.node.numa_numbers_known else None,
        }
        for rank in shown.ranks
    ]


def _farm_as_json(shown: Preview) -> dict[str, object] | None:
    if not (farm := shown.plan.farm):
        return None
    return {
        "at_once": farm.slots,
        "member_nodes": farm.member.nodes,
        "member_ranks": farm.member.nodes * farm.member.ranks_per_node,
        "retries": farm.retries,
        "slots": _places(shown, "slot"),
    }


def as_json(shown: Preview) -> dict[str, object]:
    plan, request, node = shown.plan, shown.plan.request, shown.node
    return {
        "name": plan.name,
        "profile": plan.profile.name,
        "request": {
            "queue": plan.queue,
            "nodes": request.nodes,
            "ranks_per_node": plan.ranks_per_node,
            "cpus_per_rank": plan.cpus_per_rank,
            "gpus_per_node": request.gpus_per_node,
            "memory_mb_per_node": request.memory_per_node,
            "walltime_seconds": request.walltime,
            "directives": list(plan.header),
        },
        "launcher": plan.launcher.name,
        "bind": plan.bind,
        "node": node.source,
        "ranks": [] if plan.farm else _places(shown, "local_rank"),
        "farm": _farm_as_json(shown),
        "array": array_as_json(plan),
        "assumptions": list(node.assumptions),
        "notes": [found.message for found in shown.notes],
    }
