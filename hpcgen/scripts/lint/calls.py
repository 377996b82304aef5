"""A script's commands with its own variables filled in, since launch lines are often put together from those."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hpcgen.scripts.launches import NAMES_A_LAUNCHER, Launch, find_launches
from hpcgen.shell.commands import HEADS, Command
from hpcgen.shell.scanner import Body

# Variables that hold each other can double in size with every line.
_MAX_TEXT = 4000
_MAX_VARIABLES = 60
_MAX_TEXT_IN_ALL = 1 << 20
_VARIABLE = re.compile(r"(?<!\\)\$(?:(\w+)|\{(\w+)(?:\[[@*]\])?\})")
_QUOTING = re.compile(r"""\\\n|\\?["']""")


class Call(NamedTuple):
    command: Command
    line: int
    text: str
    """From the program on, without quotes. A variable stays as typed where the script leaves doubt of its value."""
    launch: Launch | None
    """With its options filled in too. Its offsets are not the script's."""


def find_calls(body: Body) -> Iterator[Call]:
    values: dict[str, str | None] = {}
    room = _MAX_TEXT_IN_ALL

    def value(found: re.Match[str]) -> str:
        nonlocal room
        known = values.get(found[1] or found[2])
        room -= len(known or "")
        return found[0] if known is None or room < 0 else known

    def fill_in(typed: str) -> str:
        filled = _VARIABLE.sub(value, typed, count=_MAX_VARIABLES)[:_MAX_TEXT]
        return " ".join(_QUOTING.sub("", filled).split())

    for command in (command for command in body.commands if body.runs(command.start)):
        for name, word in command.assignments():
            before = f"${{{name}}} " if body.text.endswith("+=", 0, word.start) else ""
            typed = body.code[word.start : word.end]
            is_computed = re.match(r'"?(?:\$\(|`)', typed) or (command.nested and name in values)
            values[name] = None if is_computed else fill_in(before + (typed[1:-1] if typed[:1] == "(" else typed))
        if command.program and command.program not in HEADS and not _only_declares(command):
            text = fill_in(" ".join(word.text for word in command.arguments))
            yield Call(command, body.line_at(command.start), text, _launch_in(text))


def _only_declares(command: Command) -> bool:
    program = command.arguments[0]
    return program.text != "env" and any(value.start > program.start for _, value in command.assignments())


def _launch_in(text: str) -> Launch | None:
    return next(find_launches(Body(text).commands), None) if NAMES_A_LAUNCHER.search(text) else None
