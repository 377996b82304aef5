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
_EXIT_TRAP = re.compile(r"trap .* (?:EXIT|exit|0)(?: |$)")


class Loop(NamedTuple):
    start: int
    head: str
    """From its keyword to the end of the line."""
    is_piped: bool


class Step(NamedTuple):
    call: Call
    loops: tuple[Loop, ...]
    """Those that it is in, also by way of a function."""
    subshells: tuple[int, ...]
    """Likewise, where each of the parentheses around it opens."""
    is_ampersand: bool
    """An `&` is a step of its own, after what it applies to. It has the last command of that as its call."""


def find_steps(body: Body, calls: Sequence[Call]) -> list[Step]:
    """With the steps of a function in place of each call of it, and at the end the waits of an EXIT trap."""
    events = {call.command.start: (call, False) for call in calls}
    events |= {offset: (call, True) for offset, call in _ampersands(body, calls)}
    offsets, loops = sorted(events), dict(_open_loops(body))
    changes = list(loops)
    steps: list[Step] = []
    visits = 0

    def inside(span: range) -> list[int]:
        return offsets[bisect.bisect(offsets, span.start) : bisect.bisect_left(offsets, span.stop)]

    shells: dict[int, tuple[int, ...]] = dict.fromkeys(offsets, ())
    for subshell in _subshells(body):
        for offset in inside(subshell):
            shells[offset] += (subshell.start,)

    def add(some: Sequence[int], outer: tuple[Loop, ...], shell: tuple[int, ...], callers: tuple[str, ...]) -> None:
        nonlocal visits
        for offset in some:
            visits += 1
            call, is_ampersand = events[offset]
            around = outer + loops[changes[bisect.bisect(changes, offset) - 1]]
            name = call.command.program
            span = None if is_ampersand or name in callers else body.functions.get(name)
            if span and len(callers) < MAX_NESTING and visits < _MAX_STEPS:
                add(inside(span), around, shell + shells[offset], (*callers, name))
            else:
                steps.append(Step(call, around, shell + shells[offset], is_ampersand))

    add([offset for offset in offsets if not events[offset][0].command.in_function], (), (), ())
    end = next((index for index, step in enumerate(steps) if _always_exits(step.call)), len(steps))
    del steps[end:]
    traps = " ".join(step.call.text for step in steps if _EXIT_TRAP.match(step.call.text))
    for name in body.functions.keys() & re.split(r"[\s;&|]+", traps):
        add(inside(body.functions[name]), (), (), (name,))
    return steps[:end] + [step for step in steps[end:] if step.call.command.program in ("wait", "jswait")]


def _always_exits(call: Call) -> bool:
    command = call.command
    is_plain = command.before in ("", ";", "&") and command.after in ("", ";")
    return command.program == "exit" and is_plain and not command.nested


def _subshells(body: Body) -> Iterator[range]:
    """From the parentheses that are in no word or here-document."""
    spans = [(word.start, word.end) for command in body.commands for word in command.all_words]
    spans += [(start, end) for _, start, end in body.documents]
    marks = list(body.code)
    for start, end in spans:
        marks[start:end] = " " * (end - start)
    opened: list[int] = []
    for found in re.finditer("[()]", "".join(marks)):
        if found[0] == "(":
            opened.append(found.start())
        elif opened:
            start = opened.pop()
            # A pattern of `case` ends in a parenthesis too.
            if len(opened) < MAX_NESTING and not re.search(r"\bcase ", body.code[start : found.start()]):
                yield range(start, found.start())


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
