"""This machine's topology, from sysfs and the GPU driver."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pynvml

from hpcgen.errors import note
from hpcgen.topology import nvml
from hpcgen.topology.model import Gpu, NumaNode, Topology
from hpcgen.topology.runtime import run_bash
from hpcgen.units import parse_ids


def read_machine(root: Path = Path("/")) -> Topology:
    """`root` is where /sys and /proc are."""
    nodes = _numa_nodes(root / "sys/devices/system")
    vendor, gpus, notes = "amd", _listed(root, "amd", "class/kfd"), []
    if not gpus:
        try:
            vendor, gpus = "nvidia", nvml.list_gpus()
        except pynvml.NVMLError as error:
            vendor, gpus = "intel", _listed(root, "intel", "bus/pci/drivers/i915", "bus/pci/drivers/xe")
            notes += [] if gpus else [note(f"no GPU driver answers ({error}), so only the CPUs are known")]
    allowed = re.search(r"Cpus_allowed_list:\s*(\S+)", _read(root / "proc/self/status"))
    cpus = {cpu for node in nodes for cpu in node.cpus}
    return Topology(
        source=os.uname().nodename,
        gpus=tuple(_located(gpu, root / "sys/bus/pci/devices" / str(gpu.bus_id)) for gpu in gpus),
        nodes=nodes,
        vendor=vendor,
        off_limits=frozenset(cpus.difference(parse_ids(allowed[1])) if allowed else ()),
        notes=tuple(notes),
    )


def _read(path: Path) -> str:
    """A kernel file, or nothing where this kernel or sandbox lacks it."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def _numa_nodes(system: Path) -> tuple[NumaNode, ...]:
    def cores(cpus: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        twins = (parse_ids(_read(system / f"cpu/cpu{cpu}/topology/thread_siblings_list")) or (cpu,) for cpu in cpus)
        return tuple(dict.fromkeys(twins))

    online = parse_ids(_read(system / "node/online"))
    nodes = []
    for index in online:
        folder = system / f"node/node{index}"
        memory = re.search(r"MemTotal:\s*(\d+)", _read(folder / "meminfo"))
        distances = dict(zip(online, map(int, _read(folder / "distance").split()), strict=False))
        cpus = parse_ids(_read(folder / "cpulist"))
        nodes.append(NumaNode(index, cores(cpus), distances, int(memory[1]) >> 10 if memory else None))
    all_cpus = parse_ids(_read(system / "cpu/online")) or tuple(range(os.cpu_count() or 1))
    return tuple(nodes) or (NumaNode(0, cores(all_cpus)),)


def _listed(root: Path, vendor: str, *drivers: str) -> list[Gpu]:
    """As a script lists them."""
    if not any((root / "sys" / driver).exists() for driver in drivers):
        return []
    code = f'hpcgen_root=$1 hpcgen_list_{vendor}_gpus && printf %s "$hpcgen_listed"'
    rows = (line.split(", ") for line in run_bash(f"{vendor}.sh", code, root))
    return [Gpu(int(number), bus_id=bus, uuid=uuid or None) for number, uuid, bus in rows]


def _located(gpu: Gpu, device: Path) -> Gpu:
    """The kernel's answer comes first, as in a job: the driver clips its own to the caller's CPUs."""
    numa = _read(device / "numa_node")
    cpus = parse_ids(_read(device / "local_cpulist")) or gpu.cpus
    return replace(gpu, numa=int(numa) if numa.isdecimal() else gpu.numa, cpus=cpus)
