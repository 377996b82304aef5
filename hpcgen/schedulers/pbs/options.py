"""qsub's options as text and as directives. Each resource or attribute is an option of its own: `-l walltime`."""

import re
from collections.abc import Iterator

from hpcgen.errors import BadValue
from hpcgen.model import Directive, require_one_line
from hpcgen.spec.schedulers import belongs_elsewhere

FLAGS = frozenset("fGhIVXz")
WITH_VALUE = frozenset("aAcCejJklmMNopPqrRSuvW")
TORQUE_FLAGS = frozenset("nx")
TORQUE_WITH_VALUE = frozenset("bdDFLtTw")

# A backslash escapes only outside quotes.
_PIECE = re.compile(r""""([^"]*)"|'([^']*)'|\\(.?)|([^\s"'\\]+)|(["'])|\s+""")
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")


def _words(text: str) -> list[str]:
    words: list[str] = []
    is_open = False
    for piece in _PIECE.finditer(text):
        if piece[5]:
            raise BadValue(f"the quote {piece[5]} is never closed", "Put a backslash before it.")
        if piece.lastindex and is_open:
            words[-1] += piece[piece.lastindex]
        elif piece.lastindex:
            words.append(piece[piece.lastindex])
        is_open = bool(piece.lastindex)
    return words


def split(text: str) -> list[Directive]:
    require_one_line(text.replace("\t", " "))
    words, found = _words(text.strip().removeprefix("#PBS"))[::-1], []
    while words:
        if (word := words.pop()).startswith("#"):
            raise BadValue("qsub refuses a comment after a directive", "Put it on a line of its own.")
        if word.startswith("--"):
            raise BadValue(f"qsub has no long options like `{word}`", belongs_elsewhere("pbs"))
        if not re.match("-[A-Za-z]", word):
            raise BadValue(f"`{word}` is not an option", "Put a backslash before a space in a value.")
        letter, rest = word[1], word[2:]
        if letter in FLAGS | TORQUE_FLAGS:
            found.append(Directive(f"-{letter}"))
            words += [f"-{rest}"] if rest else []
        elif rest or (words and (letter in WITH_VALUE or not words[-1].startswith("-"))):
            found += _with_value(letter, rest or words.pop())
        elif letter in WITH_VALUE | TORQUE_WITH_VALUE:
            raise BadValue(f"`-{letter}` needs a value")
        else:
            found.append(Directive(f"-{letter}"))
    return found


def _with_value(letter: str, value: str) -> Iterator[Directive]:
    if letter not in "lW":
        yield Directive(f"-{letter}", value)
        return
    if not value or value.endswith(","):
        raise BadValue(f"`-{letter} {value}` ends where a name should follow", "Write no space after a comma.")
    # An attribute's value may hold commas, as a dependency does.
    for item in _ITEM.findall(value) if letter == "l" else re.split(r",(?=\w+=)", value):
        name, equals, text = item.partition("=")
        if not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
            raise BadValue(f"`{item}` is not NAME=VALUE", "Write it like `-l walltime=01:00:00`.")
        yield Directive(f"-{letter} {name}", text if equals else None)


def spell(directive: Directive) -> str:
    option, value, _ = directive
    if value is not None:
        require_one_line(value)
        # Inside quotes, no quote of the same kind can be written.
        value = re.sub(r"""[\s"'\\]""", r"\\\g<0>", value) or '""'
        if value.endswith(("\\", " ")):
            raise BadValue("qsub would join the next line to a directive that ends so", "Remove its last character.")
    return f"#PBS {Directive(option, value)}"


def canonical(option: str) -> str:
    return re.sub(r"^(-[lW])\s*(?=\w)", r"\1 ", option).removesuffix("=")
