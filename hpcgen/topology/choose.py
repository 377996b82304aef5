"""Chooses free GPUs and CPUs for a request, on machines that have no scheduler to do it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

from hpcgen.errors import counted
from hpcgen.topology.model import Core, Gpu, NumaNode, Topology, link_quality
from hpcgen.units import format_size

# Enough for every way to choose among 16 GPUs. Beyond it, only runs of neighbours are tried.
MAX_COMBINATIONS = 20_000


class Wanted(NamedTuple):
    gpus: int
    cpus: int
    memory_mb: int = 0


class Machine(NamedTuple):
    name: str
    topology: Topology
    used_gpus: frozenset[int] = frozenset()
    used_cpus: frozenset[int] = frozenset()

    @property
    def free_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.topology.gpus if gpu.index not in self.used_gpus and not gpu.busy]

    def free_cores(self, node: NumaNode) -> list[Core]:
        """Idle cores first, then the free threads of cores that are partly used."""
        taken = self.used_cpus | self.topology.off_limits
        cores = sorted(node.cores, key=lambda core: not taken.isdisjoint(core))
        return [free for core in cores if (free := tuple(cpu for cpu in core if cpu not in taken))]

    def shortfall(self, wanted: Wanted) -> str:
        """Why the request cannot fit, or nothing if it can."""
        nodes = self.topology.nodes
        cpus = sum(len(core) for node in nodes for core in self.free_cores(node))
        memory = sum(node.memory_mb or 0 for node in nodes)
        if len(self.free_gpus) < wanted.gpus:
            return f"{counted(len(self.free_gpus), 'free GPU')}, of the {wanted.gpus} wanted"
        if cpus < wanted.cpus:
            return f"{counted(cpus, 'free CPU')}, of the {wanted.cpus} wanted" if nodes else "no CPUs in its topology"
        if 0 < memory < wanted.memory_mb:
            return f"{format_size(memory)} of memory, of the {format_size(wanted.memory_mb)} wanted"
        return ""


class Choice(NamedTuple):
    """`affinity`: every CPU is next to a chosen GPU, and every GPU has some. `link` is the weakest between two GPUs."""

    machine: Machine
    gpus: tuple[int, ...]
    cpus: tuple[int, ...]
    nodes: tuple[int, ...]
    affinity: bool
    link: str | None
    cost: tuple[int, ...]


def choose(machines: Iterable[Machine], wanted: Wanted) -> Choice | None:
    """The best fit: with affinity, on the fewest NUMA nodes, with the best links, leaving the least unused there."""
    choices = (choice for machine in machines if not machine.shortfall(wanted) for choice in _choices(machine, wanted))
    return min(choices, key=lambda choice: choice.cost, default=None)


def _choices(machine: Machine, wanted: Wanted) -> Iterable[Choice]:
    topology, free_gpus = machine.topology, machine.free_gpus
    free = {node.index: machine.free_cores(node) for node in topology.nodes}
    home = {gpu.index: node.index if (node := topology.home(gpu)) else None for gpu in free_gpus}
    gpus_on = Counter(home.values())

    @cache
    def around(homes: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...], bool]:
        taken = _take_cpus(topology, free, Counter(homes), wanted)
        fed = sum(bool(taken[node]) for node in set(homes)) == min(len(set(homes)), wanted.cpus)
        local = fed and not any(cpus for node, cpus in taken.items() if node not in homes)
        return tuple(sorted(cpu for cpus in taken.values() for cpu in cpus)), tuple(sorted(taken)), local

    def priced(gpus: Sequence[Gpu], homes: Sequence[int | None]) -> Choice:
        cpus, nodes, local = around(tuple(sorted(node for node in homes if node is not None)))
        affinity = not gpus or (local and None not in homes)
        links = [one.links.get(other.index) for one, other in combinations(gpus, 2)]
        weakest = min(links, key=link_quality, default=None)
        cost = (
            not affinity,
            len(nodes),
            -link_quality(weakest),
            -sum(map(link_quality, links)),
            sum(gpus_on[node] for node in nodes),
            sum(len(core) for node in nodes for core in free[node]),
            len(free_gpus),
        )
        return Choice(machine, tuple(sorted(gpu.index for gpu in gpus)), cpus, nodes, affinity, weakest, cost)

    if not wanted.gpus:
        return (priced((), [node]) for node in free if free[node])
    sets: Iterable[Sequence[Gpu]] = combinations(free_gpus, wanted.gpus)
    if math.comb(len(free_gpus), wanted.gpus) > MAX_COMBINATIONS:
        in_order = sorted(free_gpus, key=lambda gpu: home[gpu.index] or 0)
        sets = (in_order[start : start + wanted.gpus] for start in range(len(in_order) - wanted.gpus + 1))
    return (priced(gpus, [home[gpu.index] for gpu in gpus]) for gpus in sets)


def _take_cpus(
    topology: Topology, free: dict[int, list[Core]], homes: Counter[int], wanted: Wanted
) -> dict[int, list[int]]:
    """CPUs by NUMA node: from the homes in proportion to their GPUs, then from other nodes, as is memory."""
    left = {node: list(reversed(cores)) for node, cores in free.items()}
    taken: dict[int, list[int]] = {node: [] for node in homes}
    needed = wanted.cpus
    while needed and (open_homes := [node for node in homes if left[node]]):
        node = min(open_homes, key=lambda node: len(taken[node]) / homes[node])
        unfed = sum(not taken[other] for other in open_homes if other != node)
        threads = left[node].pop()[: max(needed - unfed, 1)]
        taken[node] += threads
        needed -= len(threads)

    by_index = {node.index: node for node in topology.nodes}

    def remoteness(node: int) -> tuple[int, ...]:
        too_small = sum(map(len, left[node])) < needed
        nearest = min(((by_index[home].distances.get(node, 0), home ^ node) for home in homes), default=(0, 0))
        return too_small, nearest[0], -min(needed, sum(map(len, left[node]))), nearest[1]

    def lacks_memory() -> bool:
        known = any(node.memory_mb for node in topology.nodes)
        return known and sum(by_index[node].memory_mb or 0 for node in taken) < wanted.memory_mb

    others = [node for node in left if node not in homes]
    while others and (needed or lacks_memory()):
        node = min(others, key=remoteness)
        others.remove(node)
        cpus = [cpu for core in free[node] for cpu in core][:needed]
        if cpus or not needed:
            taken[node] = cpus
            needed -= len(cpus)
    return taken
