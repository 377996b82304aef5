"""The words and commands that the scanner finds."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

HEADS = frozenset({"for", "foreach", "select", "case", "in", "function", "[["})
"""Keywords that words follow. They are kept as commands, but run no program."""

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[[^]]*\])?\+?=")
_QUOTING = r"""(?s)'([^']*)'|"([^"$`\\]*)"|([^'"$`\\]+)|\\\n|\\(.)|(.)"""
_DECLARERS = frozenset({"export", "declare", "typeset", "readonly", "local"})
_STARTERS = frozenset({"exec", "command", "builtin", "env", "nohup", "nice", "timeout", "stdbuf", "time"})
_STARTERS_OPTIONS_WITH_VALUE = frozenset({"-a", "-C", "-e", "-f", "-k", "-n", "-o", "-s", "-u"})


class Reference(NamedTuple):
    """A variable that the text's own shell expands."""

    name: str
    start: int
    in_here_document: bool = False


class Word(NamedTuple):
    text: str
    """As typed, with its quotes."""
    start: int
    variables: tuple[Reference, ...] = ()

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        """As a program, without its folder."""
        return (literal(self.text) or self.text.rstrip('"')).rpartition("/")[2]

    @property
    def bare(self) -> str:
        """With `_` in place of whatever is quoted."""
        return re.sub(r"""(?s)\\.|'[^']*'?|"(?:[^"\\]|\\.)*"?""", "_", self.text)


def literal(text: str) -> str | None:
    """The value of a word that holds no variable or substitution."""
    if set(text).isdisjoint("'\"$`\\"):
        return text
    pieces = re.findall(_QUOTING, text)
    return None if any(piece[-1] for piece in pieces) else "".join(map("".join, pieces))


def started(words: Sequence[Word]) -> Iterator[int]:
    """Where the program is among the words, and each that it starts in turn, as in `exec nice -n 5 ./a`."""
    starter = previous = ""
    for index, word in enumerate(words):
        if starter == "command" and word.text in ("-v", "-V"):
            return
        is_option = starter and (word.text[0] in "-0123456789" or previous in _STARTERS_OPTIONS_WITH_VALUE)
        previous = word.text
        if not is_option and not _ASSIGNMENT.match(word.text):
            yield index
            if (starter := word.name) not in _STARTERS:
                return


class Command:
    nested = False
    """Inside a loop, a condition, a function or a substitution."""
    in_function = False
    substituted = False
    in_background = False
    """An `&` follows it on its line."""
    after = ""

    def __init__(self, before: str = "") -> None:
        self.before = before
        """With `after`, the operators on either side, where they are not the end of a line. `time` counts as one."""
        self.words: list[Word] = []
        self.redirections: list[tuple[str, Word]] = []

    @property
    def start(self) -> int:
        return self.words[0].start

    @functools.cached_property
    def arguments(self) -> list[Word]:
        """The words from the program on."""
        return list(itertools.dropwhile(lambda word: _ASSIGNMENT.match(word.text), self.words))

    @functools.cached_property
    def program(self) -> str:
        return self.arguments[0].text if self.arguments else ""

    @property
    def all_words(self) -> list[Word]:
        """With the targets of its redirections."""
        return [*self.words, *(target for _, target in self.redirections)]

    @property
    def stands_alone(self) -> bool:
        return not (self.nested or self.before or self.after or self.redirections)

    def assignments(self) -> list[tuple[str, Word]]:
        """Each variable that it sets, with the value."""
        program, words = self.program, self.words
        if program == "setenv" and len(words) > 2:
            return [(words[1].text, words[2])]
        if program != "env" and program not in _DECLARERS:
            words = words[: len(words) - len(self.arguments)]
        named = ((_ASSIGNMENT.match(word.text), word) for word in words)
        return [
            (name[1], Word(word.text[name.end() :], word.start + name.end(), word.variables))
            for name, word in named
            if name
        ]

    def assigned(self) -> Iterator[str]:
        """The variables that it sets or exports, also where it does not spell out their values."""
        yield from (name for name, _ in self.assignments())
        words = self.words[max(started(self.words), default=len(self.words)) :]
        match [word.text for word in words]:
            case ["for" | "select", name, *_] | ["printf", "-v", name, *_] | ["getopts", _, name, *_]:
                yield from re.findall(r"^[\"']?([A-Za-z_]\w*)", name)
            case ["eval" | "let", *rest]:
                yield from re.findall(r"(?<![\w$./=-])([A-Za-z_]\w*)\+?=", " ".join(rest))
            case [program, *rest] if program in _DECLARERS:
                yield from (found[1] for text in rest if (found := re.match(r"[\"']?([A-Za-z_]\w*)", text)))
            case ["read" | "mapfile" | "readarray", *rest]:
                yield from filter(str.isidentifier, rest)
