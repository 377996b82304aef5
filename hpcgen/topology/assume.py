"""Fills in the cores and NUMA nodes that a list of each GPU's CPUs leaves unsaid, and records each guess."""

from collections.abc import Sequence
from dataclasses import replace

from hpcgen.topology.model import Core, NumaNode, Topology
from hpcgen.units import format_ids


def with_cores(topology: Topology, cpus: int = 0, threads_per_core: int = 0) -> Topology:
    """The topology with NUMA nodes. `cpus` counts hardware threads; it and `threads_per_core` are 0 if unknown."""
    if topology.nodes:
        return topology
    lists = sorted({gpu.cpus for gpu in topology.gpus if gpu.cpus}, key=lambda near: (len(near), near))
    listed = {cpu for near in lists for cpu in near}
    assumptions = []

    # Linux on x86 numbers every core's first thread before any second one.
    stride = _twin_stride(lists)
    if not stride and threads_per_core > 1 and max(listed, default=0) < cpus // threads_per_core:
        stride = cpus // threads_per_core
    threads = max(threads_per_core, 2) if stride else 1
    if stride:
        assumptions.append(f"CPU n and CPU n+{stride} are threads of one core")
    elif (listed or cpus) and threads_per_core != 1:
        assumptions.append("each CPU is a core of its own")

    def core(first: int) -> Core:
        return tuple(first + thread * stride for thread in range(threads))

    groups: dict[tuple[int, ...], int | None] = {}
    unlisted = set(range(stride or max(cpus, max(listed, default=-1) + 1)))
    for near in lists:
        if firsts := tuple(sorted({cpu % stride if stride else cpu for cpu in near} & unlisted)):
            groups[firsts] = next(gpu.numa for gpu in topology.gpus if gpu.cpus == near)
            unlisted -= set(firsts)

    numbers = set(groups.values())
    numbered = None not in numbers and len(numbers) == len(groups)
    size = max(map(len, groups), default=len(unlisted))
    in_blocks = all(
        group == tuple(range(group[0], group[0] + size)) and number in (None, group[0] // size) and not group[0] % size
        for group, number in groups.items()
    )
    clipped = any(not gpu.cpus for gpu in topology.gpus) and not cpus
    if unlisted and not clipped and (in_blocks or not numbered):
        rest = sorted(unlisted)
        for start in range(0, len(rest), size):
            groups[tuple(rest[start : start + size])] = rest[start] // size
        if listed:
            assumptions.append(f"cores {format_ids(rest)} exist, next to no GPU")
    if len(groups) > 2:
        assumptions.append("NUMA nodes with close numbers are close together")

    nodes = (
        NumaNode(number if numbered and number is not None else position, tuple(map(core, group)))
        for position, (group, number) in enumerate(sorted(groups.items()))
    )
    return replace(
        topology,
        nodes=tuple(sorted(nodes, key=lambda node: node.index)),
        numa_numbers_known=numbered and (bool(listed) or not groups),
        assumptions=(*topology.assumptions, *assumptions),
    )


def _twin_stride(lists: Sequence[tuple[int, ...]]) -> int:
    """The n for which every list is a run of CPUs and the same run n higher, as in `48-63,176-191`; else 0."""
    strides = set()
    for near in lists:
        low, high = near[: len(near) // 2], near[len(near) // 2 :]
        if format_ids(near).count(",") != 1 or "," in format_ids(low) + format_ids(high) or len(low) != len(high):
            return 0
        strides.add(high[0] - low[0])
    stride = strides.pop() if len(strides) == 1 else 0
    return stride if all(near[-1] < 2 * stride for near in lists) else 0
