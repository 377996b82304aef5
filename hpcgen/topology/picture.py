"""Draws a node for the terminal: a box for each NUMA node, a chip for each GPU and a cell for each core."""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from rich import box
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from hpcgen.errors import counted
from hpcgen.topology.model import Gpu, NumaNode, Topology
from hpcgen.units import divide_up, format_ids

WIDTH = 96
MIN_WIDTH = 40
FRAME = "bright_black"
_COLOURS = ("#61afef", "#e5c07b", "#98c379", "#e06c75", "#c678dd", "#56b6c2", "#f0a070", "#b8b8f8")


class Mark(NamedTuple):
    """How a core or GPU is drawn. The sign tells them apart where there is no colour."""

    sign: str
    style: str


def numbered_mark(number: int) -> Mark:
    return Mark(str(number % 10), f"#101418 on {_COLOURS[number % len(_COLOURS)]}")


IDLE = Mark("·", FRAME)
BARRED = Mark("x", FRAME)
_PRESENT = Mark("■", _COLOURS[0])


def terminal() -> Console:
    """A console on which users' text is never taken for markup."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a Latin-1 terminal lacks some of the signs
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = max(MIN_WIDTH, min(console.width, WIDTH))
    return console


def plain_table(*headings: str) -> Table:
    table = Table(box=None, show_header=any(headings), header_style="bold", pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    return table


def labelled(rows: Mapping[str, str | Text | None]) -> Table:
    """A table of the values that are not empty, each after its label."""
    table = plain_table("", "")
    for label, value in rows.items():
        if value:
            table.add_row(label and Text(label, "bold"), value)
    return table


def filled_table(columns: Mapping[str, Sequence[str | Text]]) -> Table:
    """A table of the columns that are not empty."""
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    table = plain_table(*shown)
    for row in zip(*shown.values(), strict=True):
        table.add_row(*row)
    return table


def draw_node(topology: Topology, cpus: Mapping[int, Mark], gpus: Mapping[int, Mark], width: int) -> RenderableType:
    """The node, with the given CPUs and GPUs marked and the rest idle."""
    homes = {gpu.index: topology.home(gpu) for gpu in topology.gpus}
    nodes = [node for node in topology.nodes if node.cores or node in homes.values()]
    across = max(1, min(len(nodes), 4, width // 20))
    box_width = min(width // across, max([20, *(2 * len(node.cores) + 4 for node in nodes)]), 68)

    def chips(near: Iterable[Gpu], per_line: int) -> list[Text]:
        styles = [(gpu.index, gpus.get(gpu.index, IDLE)) for gpu in near]
        drawn = [
            Text.assemble((f"{'(GPU {})' if mark is IDLE else ' GPU {} '}".format(n), mark.style)) for n, mark in styles
        ]
        return [Text(" ").join(drawn[at : at + per_line]) for at in range(0, len(drawn), per_line)]

    def cells(node: NumaNode) -> list[Text]:
        marks = [
            next((cpus[cpu] for cpu in core if cpu in cpus), BARRED if topology.off_limits >= set(core) else IDLE)
            for core in node.cores
        ]
        per_line = divide_up(len(marks), divide_up(len(marks), max(1, (box_width - 4) // 2))) if marks else 1
        lines = (marks[at : at + per_line] for at in range(0, len(marks), per_line))
        return [Text.assemble(*((f"{mark.sign} ", mark.style) for mark in line)) for line in lines]

    rows: list[RenderableType] = []
    for start in range(0, len(nodes), across):
        row = nodes[start : start + across]
        chips_per_line = max(1, (box_width - 3) // 8)
        tops = [chips((gpu for gpu in topology.gpus if homes[gpu.index] is node), chips_per_line) for node in row]
        top = max(map(len, tops))
        bodies = [
            [*lines, *[Text()] * (top + bool(top) - len(lines)), *cells(node)]
            for lines, node in zip(tops, row, strict=True)
        ]
        grid, height = Table.grid(), max(map(len, bodies))
        grid.add_row(*(_frame(topology, node, body, box_width, height) for node, body in zip(row, bodies, strict=True)))
        rows.append(grid)
    if strays := chips((gpu for gpu in topology.gpus if not homes[gpu.index]), 4):
        rows += [Text.assemble(line, ("  next to no known cores", FRAME)) for line in strays]
    return Group(*rows)


def _frame(topology: Topology, node: NumaNode, body: Sequence[Text], width: int, height: int) -> Panel:
    title = Text(f"NUMA {node.index}" if topology.numa_numbers_known else "Cores", "bold default")
    if node.memory_mb:
        title.append(f" {node.memory_mb / 1024:.0f}GB", "not bold")
    cpus = format_ids(node.cpus) or "no CPUs"
    if len(cpus) > width - 6:
        cpus = cpus[: width - 7].rpartition(",")[0] + ",…"
    return Panel(
        Group(*body),
        box.ROUNDED,
        title=title,
        title_align="left",
        subtitle=Text(cpus, "default"),
        subtitle_align="right",
        border_style=FRAME,
        width=width,
        height=height + 2,
    )


def assumptions(topology: Topology) -> list[RenderableType]:
    return ["", labelled({"Assumed": "\n".join(topology.assumptions)})] if topology.assumptions else []


def describe(topology: Topology, width: int) -> RenderableType:
    """The whole of `hpcgen topology`."""
    cores = sum(len(node.cores) for node in topology.nodes)
    counts = [counted(len(topology.gpus), "GPU")]
    if cores:
        counts += [counted(cores, "core"), counted(len(topology.node_of), "CPU")]
    if without_cpus := [node.index for node in topology.nodes if not node.cores]:
        counts.append(f"no CPUs on NUMA {format_ids(without_cpus)}")
    present = dict.fromkeys(topology.node_of.keys() - topology.off_limits, _PRESENT)
    chips = {gpu.index: numbered_mark(2) for gpu in topology.gpus}
    parts: list[RenderableType] = [
        Text.assemble((topology.source, "bold"), f"  {', '.join(counts)}"),
        draw_node(topology, present, chips, width),
    ]
    if topology.off_limits:
        parts.append(Text(f"x  this shell may not use CPUs {format_ids(topology.off_limits)}"))
    if topology.gpus:
        parts += ["", _gpu_table(topology.gpus), *_links(topology.gpus)]
    return Group(*parts, *assumptions(topology))


def _gpu_table(gpus: Sequence[Gpu]) -> Table:
    columns = {
        "GPU": [str(gpu.index) for gpu in gpus],
        "Model": [gpu.name or "" for gpu in gpus],
        "Bus id": [gpu.bus_id or "" for gpu in gpus],
        "NUMA": ["?" if gpu.numa is None else str(gpu.numa) for gpu in gpus],
        "CPUs": [format_ids(gpu.cpus) or "?" for gpu in gpus],
        "Nearest adapters": [" ".join(gpu.nics) for gpu in gpus],
        "State": ["in use" if gpu.busy else "" for gpu in gpus],
    }
    return filled_table(columns)


def _links(gpus: Sequence[Gpu]) -> list[RenderableType]:
    kinds = {link for gpu in gpus for link in gpu.links.values()}
    if len(kinds) < 2:
        return ["", Text.assemble(("Links", "bold"), f"  {kinds.pop()} between any two GPUs")] if kinds else []
    table = plain_table("Links", *(str(gpu.index) for gpu in gpus))
    for gpu in gpus:
        links = (gpu.links.get(other.index, "·") for other in gpus)
        table.add_row(f"GPU {gpu.index}", *(Text(link, _COLOURS[2] if link[:2] == "NV" else "") for link in links))
    return ["", table]
