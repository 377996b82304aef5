"""Which index of an array runs which of a sweep's values."""

from typing import NamedTuple

from rich.console import RenderableType
from rich.text import Text

from hpcgen.model import Plan
from hpcgen.shell import quoting
from hpcgen.spec.arrays import Array, Sweep
from hpcgen.topology import picture

MAX_ROWS = 32
MAX_CELL = 400
MAX_JSON_RUNS = 10_000
MAX_JSON_CHARACTERS = 4 << 20


class Run(NamedTuple):
    """One pass through the job. An element with `pack` makes several."""

    element: int
    combination: int
    values: dict[str, str]


def _first_runs(array: Array, sweep: Sweep, pack: int, most: int) -> tuple[list[Run], bool]:
    """As many runs as the limits allow, and whether there are more."""
    runs: list[Run] = []
    characters = 0
    for element in array.indices():
        for combination in range(element * pack, min((element + 1) * pack, sweep.size)):
            if len(runs) == most or characters > MAX_JSON_CHARACTERS:
                return runs, True
            runs.append(Run(element, combination, sweep.combination(combination)))
            characters += sum(len(name) + len(value) for name, value in runs[-1].values.items())
    return runs, False


def array_as_json(plan: Plan) -> dict[str, object] | None:
    array, sweep = plan.elements, plan.job.sweep
    if not array:
        return None
    runs, truncated = _first_runs(array, sweep, plan.job.pack, MAX_JSON_RUNS) if sweep else ([], False)
    return {
        "size": array.size,
        "indices": array.spell(),
        "runs": [{"index": run.element, "values": run.values} for run in runs],
        "truncated": truncated,
    }


def draw_array(plan: Plan) -> list[RenderableType]:
    array, sweep, pack = plan.elements, plan.job.sweep, plan.job.pack
    if not array:
        return []
    summary = f"  {array.size:,} {'member' if plan.farm else 'element'}{'s' * (array.size > 1)}"
    if pack > 1:
        summary += f" of up to {pack:,} combinations in turn"
    if plan.farm:
        summary += f", {plan.farm.slots:,} at once"
    elif array.at_once:
        summary += f", at most {array.at_once:,} at once"
    heading = Text.assemble(
        ("Farm" if plan.farm else "Array", "bold"), summary, f": HPCGEN_INDEX {_cut(array.spell())}"
    )
    if not sweep:
        return ["", heading]
    runs, truncated = _first_runs(array, sweep, pack, MAX_ROWS)
    columns = {
        "Index": [str(run.element) for run in runs],
        # The job's log names a packed run by this number.
        "Combination": [str(run.combination) for run in runs if pack > 1],
        "Values": [_cut(" ".join(f"{k}={quoting.quote(v[:MAX_CELL])}" for k, v in run.values.items())) for run in runs],
    }
    table = picture.filled_table(columns)
    rest = f"and so on; the sweep has {sweep.size:,} combinations, and --json lists up to {MAX_JSON_RUNS:,}"
    return ["", heading, table, *[rest] * truncated]


def _cut(text: str) -> str:
    return text if len(text) < MAX_CELL else f"{text[:MAX_CELL]}…"
