"""What a scheduler's manual says of its options. Raw directives and hand-written headers are both held to it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hpcgen.errors import BadValue, Report
from hpcgen.model import Directive

ValueCheck = Callable[[str], object]
"""Raises `BadValue` for a value that the scheduler refuses."""


class Unfit(NamedTuple):
    """Options with which submitting does not just queue a job. A pattern is for `OPTION` or `OPTION VALUE`."""

    pattern: str
    effect: str
    remedy: str = "Remove it."
    mild: bool = False
    """Whether the job is queued all the same."""


class Clash(NamedTuple):
    """Options that exclude each other."""

    first: str
    second: str
    effect: str = "the job is refused"
    mild: bool = False
    """Whether the job may be queued all the same."""


class Need(NamedTuple):
    """An option that works only beside another, which the command line may still bring."""

    pattern: str
    partner: str


class Fault(NamedTuple):
    places: Sequence[int]
    """Of the directives that it is about, in order."""
    message: str
    remedy: str
    mild: bool


class Manual(NamedTuple):
    values: Mapping[str, ValueCheck]
    unfit: Sequence[Unfit]
    clashes: Sequence[Clash]
    needs: Sequence[Need]

    def unfit_in(self, header: Sequence[Directive]) -> Iterator[Fault]:
        for pattern, effect, remedy, mild in self.unfit:
            for place in places_of(pattern, header):
                yield Fault([place], f"`{header[place]}` {effect}", remedy, mild)

    def conflicts_in(self, header: Sequence[Directive]) -> Iterator[Fault]:
        for first, second, effect, mild in self.clashes:
            ours = places_of(first, header)[:1]
            theirs = [place for place in places_of(second, header) if place not in ours][:1]
            if ours and theirs:
                message = f"`{header[ours[0]]}` does not go with `{header[theirs[0]]}`, so {effect}"
                yield Fault(sorted(ours + theirs), message, "Keep one of the two.", mild)
        for pattern, partner in self.needs:
            if (places := places_of(pattern, header)) and not places_of(partner, header):
                message = f"`{header[places[0]].option}` works only with `{partner}`"
                yield Fault(places, message, "Add that, or remove this.", mild=True)

    def check_raw(self, header: Sequence[Directive], raws: Sequence[Directive], report: Report) -> None:
        """Reports the faults of raw directives that have been merged into the header."""
        for option, value, key in raws:
            try:
                if value is not None and option in self.values:
                    self.values[option](value)
            except BadValue as problem:
                report.error("bad-value", key, f"`{Directive(option, value)}` is refused: {problem}", problem.remedy)
        for fault in self.unfit_in(raws):
            report.error("bad-directive", raws[fault.places[0]].key, fault.message, fault.remedy)
        raw_keys = {raw.key for raw in raws}
        for places, message, remedy, mild in self.conflicts_in(header):
            if keys := [header[place].key for place in places if header[place].key in raw_keys]:
                advice = " `omit` leaves out an option that hpcgen writes." * (len(keys) < len(places))
                (report.note if mild else report.error)("conflict", keys[-1], message, remedy + advice)


def places_of(pattern: str, header: Sequence[Directive]) -> list[int]:
    """Where the directives stand that start with the words of the pattern."""
    start = re.compile(f"(?:{pattern})(?:[ =]|$)")
    return [place for place, directive in enumerate(header) if start.match(str(directive))]


def written_like(pattern: str, remedy: str) -> ValueCheck:
    """A check for a value that hpcgen only passes on."""

    def check(text: str) -> None:
        if not re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII):
            raise BadValue("it is not a value of this option", remedy)

    return check
