"""Whether shell text calls a function, be it by name, through a variable, or in text that the shell runs later."""

import re
from collections.abc import Iterator

from hpcgen.shell.commands import HEADS, Command, Word, literal, started
from hpcgen.shell.scanner import Body, scan

MAX_DEPTH = 4

# Nobody's function has one of these names, or it would not run its arguments.
_ONLY_TAKE_WORDS = re.compile(
    r"[:\[]|test|true|echo|printf|read|export|local|declare|cd|ls|cp|mv|rm|mkdir|touch|cat|grep|tar|git|make"
    r"|accelerate|python[\d.]*|.*/.*"
)


def _is_named(word: Word, name: str) -> bool:
    """A backslash in front asks for a program of that name, as it does past an alias."""
    return literal(word.text) == name and not word.text.startswith("\\")


def plain_calls(body: Body, name: str) -> list[Command]:
    """The commands that start with the name, and give it arguments."""
    return [command for command in body.commands if command.arguments[1:] and _is_named(command.arguments[0], name)]


def starters_of(body: Body, name: str) -> Iterator[Word]:
    """Each starter, such as `timeout`, that is given the name as its program. None of them finds a function."""
    for command in body.commands:
        chain = [command.words[index] for index in started(command.words)]
        if chain[1:] and _is_named(chain[-1], name):
            yield chain[-2]


def is_called(body: Body, name: str, *, maybe: bool = False, depth: int = 0) -> bool:
    """`maybe` also counts what hands the name to code that is not in the text, as in `retry NAME ./a`."""
    if plain_calls(body, name) or _is_passed_on(body, name, maybe):
        return True
    texts = (text for text in _run_later(body, maybe) if name in text and depth < MAX_DEPTH)
    return any(is_called(scan(text), name, maybe=maybe, depth=depth + 1) for text in texts)


def _run_later(body: Body, maybe: bool) -> Iterator[str]:
    for command in body.calls("eval"):
        yield " ".join(map(_unquoted, command.arguments[1:]))
    for command in body.calls("trap"):
        yield from map(_unquoted, command.arguments[1:])
    for command in body.calls("alias"):
        yield from (f"{_unquoted(word).partition('=')[2]} arguments" for word in command.arguments[1:])
    readers = set(body.calls("source", ".", "eval"))
    # A here-document may be written to a file that is sourced.
    for command, start, end in body.documents:
        if command in readers or (maybe and readers and command.redirections[1:]):
            yield body.text[start:end]


def _unquoted(word: Word) -> str:
    return literal(word.text) or re.sub("[\"']", "", word.text)


def _is_passed_on(body: Body, name: str, maybe: bool) -> bool:
    """Whether the name is a value or an argument that is then run as a command."""
    holds_name = re.compile(rf"""(?:^|\$\{{\w+:?[-=+])[("'\s]*{name}(?:[\s"')}}]|$)""").search
    runners = [command for command in body.commands if command.program == "eval" or "$" in command.program]
    run = [word for one in runners for word in one.arguments[: None if one.program == "eval" else 1]]
    run_variables = {variable.name for word in run for variable in word.variables}
    runs_arguments = any(command.in_function for command in runners)
    for command in body.commands:
        program, arguments = command.program, command.arguments[1:]
        values = command.assignments()
        if program == "for":
            values += [(arguments[0].text, word) for word in arguments[2:]]
        if any(holds_name(value.text) and (maybe or variable in run_variables) for variable, value in values):
            return True
        is_unknown = maybe and program not in HEADS and not _ONLY_TAKE_WORDS.fullmatch(program)
        may_run_them = runs_arguments if program in body.functions else is_unknown
        if may_run_them and any(holds_name(word.text) for word in arguments):
            return True
    return any("$" in word.text and holds_name(word.text) for word in run)
