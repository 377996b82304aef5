"""The values of `array` and `sweep`."""

import math
import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hpcgen.errors import BadValue
from hpcgen.spec.fields import several, text
from hpcgen.spec.variables import variable_name

MAX_INDEX = 4_000_000  # the highest that a scheduler is known to take
MAX_COMBINATIONS = 10**12


class Array(NamedTuple):
    """Array indices, and how many elements may run at once. With no spans, a sweep supplies them."""

    spans: tuple[range, ...]
    at_once: int | None = None
    lowest: int | None = None
    """The first index of the array that this one repeats a part of."""

    @property
    def origin(self) -> int:
        return self.first if self.lowest is None else self.lowest

    @property
    def size(self) -> int:
        return sum(map(len, self.spans))

    @property
    def first(self) -> int:
        return min(span[0] for span in self.spans)

    @property
    def last(self) -> int:
        return max(span[-1] for span in self.spans)

    def indices(self) -> Iterator[int]:
        return (index for span in self.spans for index in span)

    def has_indices_of(self, other: "Array") -> bool:
        return self.size == other.size and all(map(operator.eq, self.indices(), other.indices()))

    def shifted(self, by: int) -> "Array":
        return Array(tuple(range(span.start + by, span.stop + by, span.step) for span in self.spans))

    def spell(self) -> str:
        """The indices, as the schedulers write them."""
        return ",".join(
            f"{span[0]}"
            + (f"-{span[-1]}" if len(span) > 1 else "")
            + (f":{span.step}" if len(span) > 1 and span.step > 1 else "")
            for span in self.spans
        )


def parse_array(value: Any) -> Array:
    spelling = ",".join(several(text)(value))
    indices, percent, at_once = re.sub(r"[\s\[\]]", "", spelling).partition("%")
    problem = BadValue(f"`{spelling}` is not a list of indices", "Write it like `0-99`, `1,4,7`, `0-20:5` or `0-99%4`.")
    has_form = re.fullmatch(r"0*[1-9][0-9]{0,8}" if percent else ".+", at_once or indices)
    if re.search(r"\d\s+\d", spelling) or not has_form:
        raise problem
    spans = []
    for part in indices.split(",") if indices else ():
        span = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::0*([1-9][0-9]{0,8}))?)?", part)
        if not span or int(span[1]) > int(span[2] or span[1]) or (percent and not at_once):
            raise problem
        spans.append(range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1)))
    array = Array(tuple(spans), int(at_once) if percent else None)
    if spans and max(array.last, array.size - 1) > MAX_INDEX:
        raise BadValue(f"the array is past the limit of {MAX_INDEX:,} indices")
    if len(spans) > 1 and len(set(array.indices())) < array.size:
        raise BadValue(f"`{spelling}` names an index twice", "List each index once.")
    return array


class Axis(NamedTuple):
    """A sweep variable. Its value changes every `stride` combinations."""

    name: str
    values: tuple[str, ...]
    stride: int


class Sweep(NamedTuple):
    """Combinations of values, numbered from 0 with the last variable changing fastest."""

    axes: tuple[Axis, ...]
    size: int

    def combination(self, number: int) -> dict[str, str]:
        return {axis.name: axis.values[number // axis.stride % len(axis.values)] for axis in self.axes}


def parse_sweep(value: Any) -> Sweep:
    if value and isinstance(value, dict):
        return _grid({variable_name(name): several(text)(values) for name, values in value.items()})
    if value and isinstance(value, list) and all(row and isinstance(row, dict) for row in value):
        for number, row in enumerate(value, 1):
            if differing := sorted(row.keys() ^ value[0].keys()):
                message = f"combinations 1 and {number} differ in whether they name `{differing[0]}`"
                raise BadValue(message, "Name the same variables in each.")
        columns = (Axis(variable_name(name), tuple(text(row[name]) for row in value), 1) for name in value[0])
        return Sweep(tuple(columns), len(value))
    raise BadValue("this is not a sweep", "Write `{lr: [0.1, 0.2], seed: [1, 2]}`, or a list of mappings.")


def _grid(lists: dict[str, tuple[str, ...]]) -> Sweep:
    size = stride = math.prod(map(len, lists.values()))
    if size > MAX_COMBINATIONS:
        raise BadValue(f"the sweep is past the limit of {MAX_COMBINATIONS:,} combinations")
    axes = []
    for name, values in lists.items():
        if not values:
            raise BadValue(f"`{name}` has no values", "Give it at least one.")
        stride //= len(values)
        axes.append(Axis(name, values, stride))
    return Sweep(tuple(axes), size)
