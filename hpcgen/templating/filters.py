"""The filters through which a value reaches bash, and the tests that choose among them."""

import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from hpcgen.resolve.shell_text import bash_complaint
from hpcgen.shell import quoting
from hpcgen.shell.scanner import scan
from hpcgen.units import format_ids

_WIDTH = 120
_SHORT_COMMAND = 48


def _statement(text: str, indent: int = 4) -> str:
    """The lines as one statement, which is broken between them only where it would be too long."""
    first, *pieces = filter(None, (line.strip(" ") for line in text.split("\n")))
    lines = [" " * indent + first]
    for count, piece in enumerate(pieces, 1):
        if len(lines[-1]) + len(piece) < _WIDTH - 2 * (count < len(pieces)):
            lines[-1] += f" {piece}"
        else:
            lines[-1] += "" if lines[-1].endswith((" &&", " ||", " |")) else " \\"
            lines.append(" " * (indent + 4) + piece)
    return "\n".join([*lines, ""])


def _each(quote: Callable[[str], str]) -> Callable[[Iterable[str]], str]:
    """Words for `statement`, one on each line."""
    return lambda texts: "\n".join(map(quote, texts))


def _braced(parts: Sequence[str]) -> str:
    """For brace expansion, which leaves the braces around a single part."""
    return f"{{{','.join(parts)}}}" if parts[1:] else parts[0]


def _inside_quotes(word: str) -> str:
    """For between double quotes: what was quoted as a word, with its quotes."""
    return re.sub(r'[$`\\"]', r"\\\g<0>", word)


def _option_value(words: Iterable[str], option: str) -> str | None:
    return next(reversed(re.findall(rf"(?:^| ){option}[= ](\S+)", " ".join(words))), None)


def _spans_lines(code: str) -> bool:
    """A wrong guess would change the user's text, so whatever could be a here-document or a split word counts."""
    return "\n" in code and bool(re.search(r"<<|\S\\$", code.replace("<<<", ""), re.MULTILINE) or scan(code).quoted)


def _is_parsed_late(code: str) -> bool:
    return bool(re.search(r"\b(?:shopt|alias)\b", code) or bash_complaint(code))


def _is_set_apart(command: str, interpreter: list[str]) -> bool:
    if quoting.is_misread(command) or "END_OF_COMMAND" in command or command.endswith("\\"):
        return False
    return "'" in command or len(command) > _SHORT_COMMAND or bool(interpreter and "\n" in command)


FILTERS: dict[str, Callable[..., Any]] = {
    "word": quoting.quote,
    "words": _each(quoting.quote),
    "lines": quoting.quote_lines,
    "expanding": quoting.quote_expanding,
    "expanding_words": _each(quoting.quote_expanding),
    "inside_quotes": _inside_quotes,
    "as_input": quoting.as_input,
    "comment": quoting.comment,
    "braced": _braced,
    "ids": format_ids,
    "option_value": _option_value,
    "statement": _statement,
    "dedent": textwrap.dedent,
    # Jinja's own also breaks lines at characters that bash does not.
    "indented": lambda text, width=4: re.sub(r"(?m)^(?=.)", " " * width, text),
}
TESTS: dict[str, Callable[..., bool]] = {
    "misread": quoting.is_misread,
    "spanning_lines": _spans_lines,
    "parsed_late": _is_parsed_late,
    "returning": lambda code: bool(re.search(r"\breturn\b", code)),
    "idle": lambda code: scan(code).is_empty,
    "set_apart": _is_set_apart,
    "starting_with": str.startswith,
    "ending_in": str.endswith,
}
