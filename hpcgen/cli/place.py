"""`hpcgen place`."""

import shlex
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from hpcgen.cli.output import emit, emit_json, report
from hpcgen.errors import BadValue, counted, either, note, refusal
from hpcgen.topology import picture
from hpcgen.topology.assume import with_cores
from hpcgen.topology.choose import Choice, Machine, Wanted, choose
from hpcgen.topology.machine import read_machine
from hpcgen.topology.saved import read_topology
from hpcgen.units import format_ids, parse_ids, parse_size

_USED = "[MACHINE=]LIST"


def place(
    gpus: Annotated[int, typer.Option(min=0, help="How many GPUs to take.", show_default=False)],
    cpus: Annotated[int, typer.Option(min=1, help="How many CPUs (hardware threads) to take.", show_default=False)],
    memory: Annotated[str | None, typer.Option(metavar="SIZE", help="How much memory, such as 64GB.")] = None,
    topology: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A machine to consider instead of this one, named by the file. Repeatable."),
    ] = None,
    used_gpus: Annotated[list[str] | None, typer.Option(metavar=_USED, help="GPUs in use: 0,1. Repeatable.")] = None,
    used_cpus: Annotated[list[str] | None, typer.Option(metavar=_USED, help="CPUs in use: 0-15. Repeatable.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    docker: Annotated[bool, typer.Option("--docker", help="Print flags for `docker run`.")] = False,
) -> None:
    """Choose free GPUs and the cores next to them, on a machine with no scheduler."""
    if json and docker:
        raise typer.BadParameter("choose one of --json and --docker")
    try:
        wanted = Wanted(gpus, cpus, 0 if memory is None else parse_size(memory))
    except BadValue as error:
        raise refusal(str(error), error.remedy, key="--memory") from None
    machines = _machines(topology or [], used_gpus or [], used_cpus or [])
    choice = choose(machines, wanted)

    report(found for machine in machines for found in machine.topology.notes)
    if not choice:
        reasons = [f"{machine.name} has {machine.shortfall(wanted)}" for machine in machines]
        if json:
            emit_json({"fits": False, "affinity": False, "reasons": reasons})
        raise refusal("the request does not fit", "\n".join(reasons))
    if json:
        emit_json(_as_json(choice))
    elif docker:
        if len(machines) > 1 or not choice.affinity:
            report([note(_verdict(choice))])
        emit(shlex.join(_docker_flags(choice, wanted)) + "\n")
    else:
        _show(choice)


def _machines(files: Sequence[str], used_gpus: Sequence[str], used_cpus: Sequence[str]) -> list[Machine]:
    stems = [Path(file).stem for file in files]
    if len(set(files)) < len(files):
        raise typer.BadParameter("a file is named twice", param_hint="--topology")
    names = stems if len(set(stems)) == len(stems) else files
    found = {name: with_cores(read_topology(file)) for name, file in zip(names, files, strict=True)}
    if not found:
        here = read_machine()
        found = {here.source: here}
    gpus, cpus = _by_machine("--used-gpus", used_gpus, found), _by_machine("--used-cpus", used_cpus, found)
    for name, layout in found.items():
        if unknown := gpus[name] - {gpu.index for gpu in layout.gpus}:
            raise refusal(f"{name} has no GPU {format_ids(unknown)}", key="--used-gpus")
    return [Machine(name, layout, gpus[name], cpus[name]) for name, layout in found.items()]


def _by_machine(option: str, values: Sequence[str], names: Collection[str]) -> dict[str, frozenset[int]]:
    used: dict[str, frozenset[int]] = dict.fromkeys(names, frozenset())
    for value in values:
        name, _, ids = value.rpartition("=")
        if not name and len(names) == 1:
            (name,) = names
        try:
            if name not in names:
                problem = f"no machine is named `{name}`" if name else f"`{value}` does not say which machine it means"
                raise BadValue(problem, "Write " + either(f"`{known}={ids}`" for known in names) + ".")
            used[name] = used[name].union(parse_ids(ids))
        except BadValue as error:
            raise refusal(str(error), error.remedy, key=option) from None
    return used


def _mems(choice: Choice) -> str:
    """The NUMA nodes to take memory from, if their numbers are known."""
    layout = choice.machine.topology
    empty = {node.index for node in layout.nodes if node.memory_mb == 0}
    return format_ids(set(choice.nodes) - empty) if layout.numa_numbers_known else ""


def _verdict(choice: Choice) -> str:
    name, layout = choice.machine.name, choice.machine.topology
    if choice.affinity:
        return f"fits with affinity on {name}"
    if any(gpu.index in choice.gpus and not layout.home(gpu) for gpu in layout.gpus):
        return f"fits on {name}, but its topology does not say which CPUs are next to these GPUs"
    return f"fits on {name}, but without affinity: too few CPUs are free next to the GPUs"


def _as_json(choice: Choice) -> dict[str, object]:
    return {
        "fits": True,
        "affinity": choice.affinity,
        "machine": choice.machine.name,
        "gpus": list(choice.gpus),
        "cpus": format_ids(choice.cpus),
        "mems": _mems(choice) or None,
        "link": choice.link,
        "assumptions": list(choice.machine.topology.assumptions),
    }


def _docker_flags(choice: Choice, wanted: Wanted) -> list[str]:
    flags = ["--cpuset-cpus", format_ids(choice.cpus)]
    if mems := _mems(choice):
        flags += ["--cpuset-mems", mems]
    devices = ",".join(map(str, choice.gpus))
    if devices and choice.machine.topology.vendor == "amd":
        flags += ["--device", "/dev/kfd", "--device", "/dev/dri", "--env", f"ROCR_VISIBLE_DEVICES={devices}"]
    elif devices and choice.machine.topology.vendor == "intel":
        flags += ["--device", "/dev/dri", "--env", f"ZE_AFFINITY_MASK={devices}"]
        flags += ["--env", "ZE_ENABLE_PCI_ID_DEVICE_ORDER=1", "--env", "ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE"]
    elif devices:
        flags += ["--gpus", f'"device={devices}"']  # Docker reads the value as CSV, so the comma needs quotes
    if wanted.memory_mb:
        flags += ["--memory", f"{wanted.memory_mb}m"]
    return flags


def _show(choice: Choice) -> None:
    machine, taken = choice.machine, picture.numbered_mark(2)._replace(sign="#")
    cpus = dict.fromkeys(machine.used_cpus, picture.BARRED) | dict.fromkeys(choice.cpus, taken)
    rows = {
        "GPUs": ",".join(map(str, choice.gpus)),
        "CPUs": f"{format_ids(choice.cpus)} on {counted(len(choice.nodes), 'NUMA node')}",
        "Memory": _mems(choice) and f"NUMA {_mems(choice)}",
        "Link": choice.link,
    }
    console = picture.terminal()
    console.print(Text(f"The request {_verdict(choice)}.", "bold"), picture.labelled(rows), "", sep="\n")
    console.print(picture.draw_node(machine.topology, cpus, dict.fromkeys(choice.gpus, taken), console.width))
    console.print("# take   x in use   · free   (GPU) not taken", *picture.assumptions(machine.topology), sep="\n")
