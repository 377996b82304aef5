"""What a source says about one node. None stands for what it does not say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from hpcgen.errors import Diagnostic

Core = tuple[int, ...]

# The paths over PCIe, worst first, as nvidia-smi names them. Any NVLink (`NV4`) beats them all.
PCIE_LINKS = ("SYS", "NODE", "PHB", "PXB", "PIX")


def link_quality(link: str | None) -> int:
    if link and link.startswith("NV") and link[2:].isdecimal():
        return len(PCIE_LINKS) + int(link[2:])
    return PCIE_LINKS.index(link) if link in PCIE_LINKS else 0


@dataclass(frozen=True)
class Gpu:
    """Its fields are also the keys of `hpcgen topology --json`."""

    index: int
    numa: int | None = None
    cpus: tuple[int, ...] = ()
    name: str | None = None
    uuid: str | None = None
    bus_id: str | None = None
    busy: bool | None = None
    links: Mapping[int, str] = field(default_factory=dict)
    nics: tuple[str, ...] = ()


@dataclass(frozen=True)
class NumaNode:
    index: int
    cores: tuple[Core, ...]
    distances: Mapping[int, int] = field(default_factory=dict)
    memory_mb: int | None = None

    @cached_property
    def cpus(self) -> tuple[int, ...]:
        return tuple(sorted(cpu for core in self.cores for cpu in core))


@dataclass(frozen=True)
class Topology:
    """`nodes` is empty where the source lists only GPUs; `hpcgen.topology.assume` fills it in."""

    source: str
    gpus: tuple[Gpu, ...] = ()
    nodes: tuple[NumaNode, ...] = ()
    vendor: str = "nvidia"
    off_limits: frozenset[int] = frozenset()
    numa_numbers_known: bool = True
    assumptions: tuple[str, ...] = ()
    notes: tuple[Diagnostic, ...] = ()

    @cached_property
    def node_of(self) -> dict[int, int]:
        """Each CPU's NUMA node."""
        return {cpu: node.index for node in self.nodes for cpu in node.cpus}

    def home(self, gpu: Gpu) -> NumaNode | None:
        """The one NUMA node that is next to the GPU."""
        near = [node for node in self.nodes if not set(gpu.cpus).isdisjoint(node.cpus)]
        near = near or [node for node in self.nodes if node.index == gpu.numa and self.numa_numbers_known]
        return near[0] if len(near) == 1 else None
