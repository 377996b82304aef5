"""Calls the wrapper's own bash functions, so that what hpcgen shows is what a job does."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpcgen.files import TEMPLATES
from hpcgen.topology.model import Gpu, Topology
from hpcgen.units import format_ids, parse_ids


class Share(NamedTuple):
    """What one rank gets. `gpus` are positions in the job's list, and `numa` is the memory it prefers."""

    gpus: range
    cpus: tuple[int, ...]
    numa: int | None


def run_bash(library: str, code: str, *arguments: object, input: str = "") -> list[str]:
    """The lines that the code prints, with a file of templates/lib loaded."""
    command = ["bash", "-c", f'source "$0" && {code}', f"{TEMPLATES}/lib/{library}", *map(str, arguments)]
    path = {"PATH": os.environ.get("PATH", os.defpath)}
    return subprocess.check_output(command, input=input, text=True, env=path).splitlines()


def share_out(topology: Topology, gpus: Sequence[Gpu], ranks: int, cpus_per_rank: int) -> list[Share]:
    """Run hpcgen_place for a job that holds `gpus` and may use any CPU that is not off limits."""
    allowed = format_ids(topology.node_of.keys() - topology.off_limits)
    near = "".join(f"{format_ids(gpu.cpus)};" for gpu in gpus) or f"{allowed};"
    status = f"Cpus_allowed_list: {allowed}\nMems_allowed_list: {format_ids(node.index for node in topology.nodes)}\n"
    with tempfile.TemporaryDirectory() as root:
        for name, text in _as_sysfs(topology):
            path = Path(root, "sys/devices/system", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        code = 'hpcgen_root=$1 hpcgen_place_all "${@:2}"'
        lines = run_bash("placement.sh", code, root, ranks, cpus_per_rank, near, input=status)
    positions = [range(int(first), int(first) + int(count)) for first, count in map(str.split, lines[:ranks])]
    places = [line.split(":") for line in lines[ranks:]] or [["", "", ""]] * ranks
    return [
        Share(own if gpus else range(0), parse_ids(cpus), int(numa) if numa and gpus else None)
        for own, (cpus, numa, _) in zip(positions, places, strict=True)
    ]


def _as_sysfs(topology: Topology) -> Iterator[tuple[str, str]]:
    """The files that the wrapper would read on such a node."""
    yield "node/online", format_ids(node.index for node in topology.nodes)
    for node in topology.nodes:
        distances = (node.distances.get(to.index, 10 if to is node else 20) for to in topology.nodes)
        yield f"node/node{node.index}/distance", " ".join(map(str, distances))
        yield f"node/node{node.index}/cpulist", format_ids(node.cpus)
        for core in node.cores:
            yield from ((f"cpu/cpu{cpu}/topology/thread_siblings_list", format_ids(core)) for cpu in core)
