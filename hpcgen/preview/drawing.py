"""The preview as a picture, for the terminal and as SVG."""

import io
import re

from rich.console import Console, Group, RenderableType
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from hpcgen.errors import counted
from hpcgen.model import Plan
from hpcgen.preview.arrays import draw_array
from hpcgen.preview.node import MADE_UP
from hpcgen.preview.placement import Preview, Rank
from hpcgen.results import seal
from hpcgen.topology import picture
from hpcgen.units import format_duration, format_ids, format_size

MAX_ROWS = 32
SVG_WIDTH = 84

_GREYS = [(40, 44, 52)] + [(200, 204, 212)] * 7
_THEME = TerminalTheme((24, 27, 33), (215, 218, 224), _GREYS, [(138, 146, 162), *_GREYS[1:]])
# XML has no spelling for these, not even as a reference. The names of files may hold any of them.
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Rich's own page fetches a font from the network.
_SVG = """\
<svg xmlns="http://www.w3.org/2000/svg" xml:space="preserve" viewBox="0 0 {width} {height}">
<style>
.{unique_id}-matrix {{ font-family: Menlo, "DejaVu Sans Mono", Consolas, monospace; font-size: {char_height}px; }}
.{unique_id}-title {{ font-family: sans-serif; font-size: 18px; font-weight: bold; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">
{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g>
</g>
</svg>
"""


def draw(shown: Preview, width: int) -> RenderableType:
    parts = [_rank_table(shown)]
    # A node that nobody has described, with nothing bound on it, would show nothing.
    if shown.node.source != MADE_UP or any(rank.cpus for rank in shown.ranks) or shown.plan.bind == "gpu":
        parts = [_node(shown, width), "", *parts, *picture.assumptions(shown.node)]
    return Group(_request(shown.plan), "", *parts, *draw_array(shown.plan))


def _node(shown: Preview, width: int) -> RenderableType:
    cpus = {cpu: picture.numbered_mark(rank.local_rank) for rank in shown.ranks for cpu in rank.cpus}
    gpus = {
        gpu.index: picture.numbered_mark(rank.local_rank)
        for rank in reversed(shown.ranks)
        for gpu in map(shown.gpus.get, rank.gpus)
        if gpu
    }
    legend = [f"a core shows its {_noun(shown.plan)}" + "'s last digit" * (len(shown.ranks) > 10)] if cpus else []
    if cpus and shown.node.node_of.keys() - shown.node.off_limits - cpus.keys():
        legend.append("· unused")
    if shown.node.off_limits:
        legend.append("x not for this job")
    return Group(
        Text.assemble(("Each node" if shown.plan.request.nodes > 1 else "The node", "bold"), f"  {shown.node.source}"),
        picture.draw_node(shown.node, cpus, gpus, width),
        *([Text("   ".join(legend), picture.FRAME)] if legend else []),
    )


def as_svg(shown: Preview) -> str:
    console = Console(file=io.StringIO(), width=SVG_WIDTH, record=True, markup=False, emoji=False, highlight=False)
    console.print(draw(shown, SVG_WIDTH))
    svg = console.export_svg(title="hpcgen plan", theme=_THEME, code_format=_SVG, unique_id="plan")
    return seal(_NOT_XML.sub("\N{REPLACEMENT CHARACTER}", svg), "<!-- {} -->")


def _noun(plan: Plan) -> str:
    return "slot" if plan.farm else "rank"


def _request(plan: Plan) -> RenderableType:
    request = plan.request
    each = [f"{counted(plan.ranks_per_node, 'rank')} of {counted(plan.cpus_per_rank, 'CPU')}"]
    if farm := plan.farm:
        each = [f"{counted(farm.slots_per_node, 'slot')} of {counted(farm.member.ranks_per_node, 'rank')}"]
        each.append(counted(request.cpus_per_node, "CPU"))
    if request.gpus_per_node:
        each.append(counted(request.gpus_per_node, "GPU"))
    if request.memory:
        each.append(format_size(request.memory_per_node) if request.memory_per_node else "all its memory")
    time = f" for {format_duration(request.walltime)}" if request.walltime else ""
    job = [plan.name, f"profile {plan.profile.name}", plan.queue and f"queue {plan.queue}"]
    summary = ", ".join(filter(None, [*job, f"launcher {plan.launcher.name}"]))
    nodes = f"{counted(request.nodes, 'node')}{time}, {'each ' * (request.nodes > 1)}with {', '.join(each)}"
    return picture.labelled({"Job": summary, "Request": nodes, "": Text("\n".join(plan.header), picture.FRAME)})


def _rank_table(shown: Preview) -> RenderableType:
    def memory(rank: Rank) -> str:
        if rank.numa is None:
            return ""
        return f"NUMA {rank.numa}" if shown.node.numa_numbers_known else "next to its GPU"

    ranks = shown.ranks[:MAX_ROWS]
    unbound = {"gpu": "not known", "scheduler": "as the scheduler binds them", "none": "not bound"}[
        (shown.plan.job.bind or "gpu") if shown.plan.farm else shown.plan.bind
    ]
    table = picture.filled_table(
        {
            _noun(shown.plan).title(): [
                Text.assemble((f" {r.local_rank} ", picture.numbered_mark(r.local_rank).style)) for r in ranks
            ],
            "GPU": [",".join(rank.gpus) for rank in ranks],
            "CPUs": [format_ids(rank.cpus) or unbound for rank in ranks],
            "Memory": list(map(memory, ranks)),
            "Far from its GPU": [format_ids(rank.far) for rank in ranks],
        }
    )
    more = len(shown.ranks) - len(ranks)
    return Group(table, f"and {counted(more, f'more {_noun(shown.plan)}')}, which --json lists") if more else table
