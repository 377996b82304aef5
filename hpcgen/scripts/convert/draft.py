"""A job file's keys while they are being taken from a script's body."""

import bisect
import re
from typing import Any

from hpcgen.schedulers.stated import Findings
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import Command, Word, literal

_PLAIN_VALUE = re.compile(r"(?:[\w@%+=:,./^-]|\$[A-Za-z_]|\$\{[A-Za-z_]\w*\})*", re.ASCII)


class Draft:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.keys: dict[str, Any] = {}
        """Dotted, and for every scheduler."""
        self.own_keys: dict[str, Any] = {}
        """For the script's own scheduler."""
        self.comments: list[str] = []
        self.first_lines: list[str] = []
        """These go ahead of what is left of the body."""
        self.notes = Findings(script.file)
        self.start = 0
        """Where the text begins that has not become keys."""
        self._edits: list[tuple[int, int, str]] = []

    def note(self, offset: int, message: str, remedy: str = "") -> None:
        self.notes.note("approximated", self.script.body.line_at(offset), message, remedy)

    def replace(self, start: int, end: int, text: str) -> None:
        bisect.insort(self._edits, (start, end, text), key=lambda edit: (edit[0], -edit[1]))

    def text(self, start: int, end: int) -> str:
        """A stretch of the script with the replacements made. One that lies inside another gives way."""
        source, pieces = self.script.text, []
        low, high = (bisect.bisect_left(self._edits, offset, key=lambda edit: edit[0]) for offset in (start, end))
        for first, last, new in self._edits[low:high]:
            if first >= start:
                pieces += [source[start:first], new]
                start = last
        return "".join([*pieces, source[start:end]])

    def word(self, word: Word) -> str:
        return self.text(word.start, word.end)

    def end_if_next(self, command: Command) -> int | None:
        """The end of the command's line, if that line holds nothing else and is the next that does anything."""
        code, last = self.script.body.code, command.words[-1].end
        end = code.find("\n", last) + 1 or len(code)
        is_next = command.stands_alone and not (code[self.start : command.start] + code[last:end]).strip()
        return end if is_next else None


def as_value(word: str) -> str | None:
    """A shell word as a job file's text, in which only `$NAME`, `${NAME}` and a leading `~/` are live."""
    if _PLAIN_VALUE.fullmatch(word.removeprefix("~/")):
        return word
    if word[0] not in "'\"" or word[-1] != word[0] or word.count(word[0]) != 2:
        return None
    if word[0] == '"' and _PLAIN_VALUE.fullmatch(word[1:-1].replace(" ", "_")):
        return word[1:-1]
    text = literal(word)
    return text if text and text.isprintable() and not re.search("^~|[$`]", text) else None
