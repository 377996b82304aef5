"""A script's commands in the order in which they run, as far as the text tells."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcgen.scripts.lint.calls import Call
from hpcgen.shell.scanner import MAX_NESTING, Body

# Functions that call each other twice double the steps with every level.
_MAX_STEPS = 50_000
_LOOP_WORD = re.compile(
    r"(?:^|[;&({]|(?<!\|)(\|)(?:[ \t]*\\?\n)?|\b(?:do|then|else) )[ \t]{0,80}(for|while|until|done)(?![^\s;&|()<>])",
    re.MULTILINE,
)


class Loop(NamedTuple):
    start: int
    head: str
    """From its keyword to the end of the line."""
    is_piped: bool


class Step(NamedTuple):
    call: Call
    loops: tuple[Loop, ...]
    """Those that it is in, also by way of a function."""
    is_ampersand: bool
    """An `&` is a step of its own, after what it applies to. It has the last command of that as its call."""


def find_steps(body: Body, calls: Sequence[Call]) -> list[Step]:
    """With the steps of a function in place of each call of it."""
    events = {call.command.start: (call, False) for call in calls}
    events |= {offset: (call, True) for offset, call in _ampersands(body, calls)}
    offsets, loops = sorted(events), dict(_open_loops(body))
    changes = list(loops)
    steps: list[Step] = []
    visits = 0

    def add(some: Sequence[int], outer: tuple[Loop, ...], callers: tuple[str, ...]) -> None:
        nonlocal visits
        for offset in some:
            visits += 1
            call, is_ampersand = events[offset]
            around = outer + loops[changes[bisect.bisect(changes, offset) - 1]]
            name = call.command.program
            span = None if is_ampersand or name in callers else body.functions.get(name)
            if span and len(callers) < MAX_NESTING and visits < _MAX_STEPS:
                inside = offsets[bisect.bisect(offsets, span.start) : bisect.bisect_left(offsets, span.stop)]
                add(inside, around, (*callers, name))
            else:
                steps.append(Step(call, around, is_ampersand))

    add([offset for offset in offsets if not events[offset][0].command.in_function], (), ())
    return steps


def _ampersands(body: Body, calls: Sequence[Call]) -> Iterator[tuple[int, Call]]:
    heads = [one for one in body.commands if not one.substituted and one.before not in ("|", "|&")]
    starts = [command.start for command in heads]
    by_start = {call.command.start: call for call in calls}
    known = [start for start in starts if start in by_start]
    for offset in (end - 1 for end in body.backgrounds if body.text[end - 1] == "&" and body.runs(end - 1)):
        if not (index := bisect.bisect(known, offset)):
            continue
        last = heads[bisect.bisect(starts, offset) - 1]
        # A group may end in an `echo`, which is no call. An `echo &` by itself is no work.
        if last.start in by_start or last.after != "&":
            yield offset, by_start[known[index - 1]]


def _open_loops(body: Body) -> Iterator[tuple[int, tuple[Loop, ...]]]:
    """Each offset at which they change."""
    yield -1, ()
    loops: list[Loop] = []
    for found in _LOOP_WORD.finditer(body.code):
        start = found.start(2)
        if body.line_at(start) in body.quoted:
            continue
        if found[2] == "done":
            del loops[-1:]
        else:
            loops.append(Loop(start, body.code[start : start + 80].partition("\n")[0], bool(found[1])))
        yield start, tuple(loops[-MAX_NESTING:])
