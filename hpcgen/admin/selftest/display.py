"""The table of ranks and the verdict, as text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from rich.console import RenderableType
from rich.text import Text

from hpcgen.admin.selftest.findings import Rank
from hpcgen.admin.selftest.verdict import Outcome
from hpcgen.topology.picture import filled_table
from hpcgen.units import format_ids

_STYLES = {"passed": "green", "FAILED": "bold red", "not checked": "yellow"}
_INDENT = " " * (max(map(len, _STYLES)) + 2)


def display(ranks: Sequence[Rank], outcomes: Mapping[str, Outcome]) -> Iterator[RenderableType]:
    if ranks:
        columns = {
            "Rank": [str(rank.rank) for rank in ranks],
            "Host": [rank.host for rank in ranks],
            "GPU": [rank.gpu for rank in ranks],
            "Bus": [rank.bus for rank in ranks],
            "Cores": [format_ids(rank.cpus) for rank in ranks],
            "Next to the GPU": [format_ids(rank.near) for rank in ranks],
        }
        yield filled_table(columns)
        yield ""
    for title, outcome in outcomes.items():
        label = (outcome.result.ljust(len(_INDENT)), _STYLES[outcome.result])
        yield Text.assemble(label, f"{title}: {outcome.detail}" if outcome.detail else title)
        for line in filter(None, (*(f"| {line}" for line in outcome.log), outcome.remedy)):
            yield Text(_INDENT + line)
    counts: Counter[str] = Counter(outcome.result for outcome in outcomes.values())
    summary = ", ".join(f"{counts[result]} {result.lower()}" for result in _STYLES if counts[result])
    verdict = "FAILED" if counts["FAILED"] else "passed"
    yield Text.assemble("\nVerdict: ", (verdict, _STYLES[verdict]), f" ({summary})")
