"""Finds the commands and variables in shell text, in one pass.

It knows quoting, substitution, here-documents and nesting, but refuses nothing. So it gives a fair picture of csh and
of half-written scripts too.
"""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Callable, KeysView

from hpcgen.shell.commands import HEADS, Command, Reference, Word, literal, started
from hpcgen.shell.grammar import CommandList

MAX_NESTING = 40

# Most commands need only the first pattern, and compiling the others would slow every start by milliseconds.
_COMMON_TOKEN = re.compile(
    r"""[ \t]*(?:(?P<plain>[\w@%+=:,./-]+(?=[ \n;]|\Z))|(?P<operator>\n)|(?P<word>(?=['"$]))|\Z)""", re.ASCII
)
_ARITHMETIC = r"\(\((?![^()]*\)(?!\)))"  # `((a) | b)` opens two subshells
_TOKEN = r"""(?x)(?:[ \t]|\\\n)*(?:(?P<comment>\#[^\n]*)
    |[0-9]{0,9}(?P<here><<-?)[ \t]*(?P<marker>(?:[^ \t\n;&|<>()'"]|'[^'\n]*'|"[^"\n]*")+)
    |(?P<redirect>(?:[0-9]{0,9}|\{\w{1,99}\})(?:<<<|[<>]&|>[>|]|<>|[<>](?![(<]))|&>>?)|(?P<function>\([ \t]*\))"""
_TOKEN += rf"|(?P<arithmetic>{_ARITHMETIC})|(?P<operator>&&|\|[|&]|;;?&?|[\n&|()])|(?P<word>(?=.)))?"
_DOLLAR = rf"(?a)\$(?:\$|\[[^][$`\n]*\]|(?P<open>{_ARITHMETIC}|\()|(?P<brace>\{{[#!]?)?(?P<name>[A-Za-z_]\w*)?)"
_SHIFT_IN_SUBSCRIPT = r"\w{1,99}\[[\w <+*-]{1,99}\](?=\+?=)"  # `a[1<<2]=3` opens no here-document
# The characters at which each kind of text stops being plain.
_IN_WORD, _IN_QUOTES, _IN_BRACES = " \t\n;&|<>()'\"`$", '"`$', "}'\"`$"

_compiled = functools.cache(re.compile)


@functools.cache
def _up_to(marks: str, escapes: bool) -> re.Pattern[str]:
    return re.compile(rf"(?s)(?:[^{marks}\\]+|\\.?)*" if escapes else f"[^{marks}]*")


@functools.lru_cache(maxsize=64)
def scan(text: str) -> Body:
    """The result is shared, so leave it as it is."""
    return Body(text)


def is_one_program(text: str) -> bool:
    """Whether the text is one command of literal words and `"$@"`, and nothing else. It may still name a builtin."""
    body = scan(text)
    if not body.is_plain or len(body.commands) != 1 or body.comments or body.quoted:
        return False
    first, *rest = body.commands[0].words
    words = [first, *(word for word in rest if word.text != '"$@"')]
    return body.commands[0].program == first.text and all(
        literal(word.text) is not None and not re.search(r"[*?\[{]|(?<![^=:])~", word.bare) for word in words
    )


class Body:
    def __init__(self, text: str) -> None:
        self.text = text
        self.commands: list[Command] = []
        """At any depth, in the order of the text."""
        self.listed: list[Command] = []
        """The items of arrays, line by line."""
        self.functions: dict[str, range] = {}
        self.references: list[Reference] = []
        self.comments: list[range] = []
        self.documents: list[tuple[Command, int, int]] = []
        """Each here-document's command, start and end."""
        self.backgrounds: list[int] = []
        """Where each `&` or `coproc` ends."""
        self.quoted: set[int] = set()
        """The lines that start inside a here-document, quotes or a word."""
        self.is_plain = True
        """It has only words, with no keyword, operator, redirection, substitution or open quote."""
        self._pending: list[tuple[str, bool, Command]] = []
        self._at, self._end, self._level, self._in_document = 0, len(text), 0, False
        self._list: CommandList | None = None
        self._read_commands()
        self.commands.sort(key=lambda command: command.start)

    @functools.cached_property
    def code(self) -> str:
        """The text with spaces in place of its comments."""
        pieces, position = [], 0
        for span in self.comments:
            pieces += [self.text[position : span.start], " " * len(span)]
            position = span.stop
        return "".join([*pieces, self.text[position:]])

    @property
    def is_empty(self) -> bool:
        """It has only comments and blanks."""
        return self.is_plain and not self.commands

    @functools.cached_property
    def programs(self) -> frozenset[str]:
        """The programs, builtins and functions that it may run. One that needs expanding is given as typed."""
        commands = (command.words for command in self.commands if command.words[0].text not in HEADS)
        texts = {words[index].text for words in commands for index in started(words)}
        return frozenset(literal(text) or text for text in texts)

    @functools.cached_property
    def assigned(self) -> KeysView[str]:
        """The variables that it may set or export, in a steady order."""
        names = [name for command in self.commands for name in command.assigned()]
        # As in `${A:=1}` and `((A += 1))`.
        sets = re.compile(r"(?<!\$)\w+ *(?:[-+*/%:]?=(?!=)|\+\+)")
        names += [found.name for found in self.references if sets.match(self.text, found.start)]
        return dict.fromkeys(names).keys()

    def calls(self, *programs: str) -> list[Command]:
        return [command for command in self.commands if command.program in programs]

    def line_at(self, offset: int) -> int:
        return bisect.bisect_left(self._breaks, offset) + 1

    @functools.cached_property
    def _breaks(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    def runs(self, offset: int) -> bool:
        """False for text that is only printed, that is turned off with `:`, or that follows an unconditional `exit`."""
        return not self._inert[offset]

    @functools.cached_property
    def _inert(self) -> bytearray:
        spans = [(start, end) for command, start, end in self.documents if command.program in ("", ":", "true")]
        for command in self.calls("exit", ":", "echo", "printf"):
            if command.program != "exit":
                if command.after not in ("|", "|&") and all(operator == ">&" for operator, _ in command.redirections):
                    spans.append((command.start, command.words[-1].end))
            elif command.stands_alone:
                spans.append((command.words[-1].end, len(self.text)))
                break
        marks = bytearray(len(self.text) + 1)
        for start, end in spans:
            marks[start:end] = b"\1" * (end - start)
        return marks

    def _read_commands(self, *, to_parenthesis: bool = False, as_items: bool = False) -> None:
        outer, redirection = self._list, ""
        found = self._list = CommandList(self.listed if as_items else self.commands, self.functions, outer)
        while (token := _COMMON_TOKEN.match(self.text, self._at, self._end) or self._match(_TOKEN)) and (
            kind := token.lastgroup
        ):
            self._at, text = token.end(), token[kind]
            if kind in ("plain", "word"):
                word = Word(text, token.start(kind)) if text else self._read_word()
                if redirection:
                    found.command.redirections.append((redirection, word))
                elif as_items:
                    found.command.words.append(word)
                elif found.add_word(word):
                    self.is_plain = False
                    self.backgrounds += [self._at] * (word.text == "coproc")
            elif kind == "comment" and found.in_test and self.text[token.start(kind) - 1] in "()|":
                self._at = token.start(kind) + 1  # as in `[[ $a =~ (b|c)#d ]]`
            elif kind == "comment":
                self.comments.append(range(*token.span(kind)))
            elif kind == "marker":
                found.command.redirections.append(("<<", Word(text, token.start(kind))))
                self._pending.append((text, token["here"] == "<<-", found.command))
            elif found.in_test and text != ";":
                continue
            elif kind == "function":
                found.define()
            elif kind == "arithmetic":
                self._read_arithmetic()
            elif text == ")" and to_parenthesis and not (found.parentheses or found.in_pattern):
                break
            elif kind == "operator":
                found.add_operator(text, self._at)
                if text == "\n" and self._pending:
                    self._read_here_documents()
                elif text == "&":
                    self.backgrounds.append(self._at)
            redirection = text if kind == "redirect" else ""
            if kind not in ("plain", "word", "comment") and text != "\n":
                self.is_plain = False
        found.finish()
        self._list = outer

    def _match(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.text, self._at, self._end)

    def _skip(self, marks: str, *, escapes: bool = True) -> str:
        """Moves to the next of these characters, and returns it; nothing at the end."""
        if found := _up_to(marks, escapes).match(self.text, self._at, self._end):
            self._at = found.end()
            if "\n" in found[0]:
                self._mark_quoted(*found.span())
        return self.text[self._at] if self._at < self._end else ""

    def _close(self, mark: str) -> None:
        """Moves past the end of quotes or braces, which is missing where the text ends first."""
        self._at += len(mark)
        self.is_plain &= bool(mark)

    def _read_word(self) -> Word:
        start, known = self._at, len(self.references)
        if self.text.startswith(("<(", ">("), start):
            self._at += 1
        elif "<<" in self.text[start : start + 99] and (subscript := self._match(_SHIFT_IN_SUBSCRIPT)):
            self._at, self.is_plain = subscript.end(), False
        while mark := self._skip(_IN_WORD):
            if mark in "'\"$`":
                self._read_quoted(mark)
            elif mark == "(" and (last := self.text[self._at - 1]) in "=?*+@<>":
                self._at += 1
                self._descend(functools.partial(self._read_commands, to_parenthesis=True, as_items=last not in "<>"))
            else:
                break
        if self._at == start:  # a stray `<`
            self._at, self.is_plain = start + 1, False
        return Word(self.text[start : self._at].removesuffix("\\\n"), start, tuple(self.references[known:]))

    def _read_quoted(self, mark: str) -> None:
        if mark == '"':
            self._at += 1
            while (mark := self._skip(_IN_QUOTES)) not in ('"', ""):
                self._read_expansion()
            self._close(mark)
        elif mark == "'" or self.text.startswith("$'", self._at, self._end):
            self._at += 1 + (mark == "$")
            self._close(self._skip("'", escapes=mark == "$"))
        else:
            self._read_expansion()

    def _read_expansion(self) -> None:
        found = self._match(_DOLLAR)
        self._at = found.end() if found else self._at + 1
        if not found:
            start, mark = self._at, self._skip("`")
            self._at, end = start, self._at
            self._descend(self._read_commands, end)
            self._close(mark)
            return
        if found["name"]:
            self.references.append(Reference(found["name"], found.start("name"), self._in_document))
        if found["open"] == "(":
            self._descend(functools.partial(self._read_commands, to_parenthesis=True))
        elif found["open"]:
            self._descend(self._read_arithmetic)
        elif found["brace"] and self.text.startswith("}", self._at, self._end):
            self._at += 1
        elif found["brace"]:
            self._descend(self._read_braces)

    def _descend(self, read: Callable[[], None], end: int | None = None) -> None:
        """Reads what is nested, as far as `end` at most."""
        outer_end, self._end, self.is_plain = self._end, end or self._end, False
        self._level += 1
        if self._level <= MAX_NESTING:
            read()
        self._level -= 1
        self._at, self._end = end or self._at, outer_end

    def _read_braces(self) -> None:
        while (mark := self._skip(_IN_BRACES)) not in ("}", ""):
            self._read_quoted(mark)
        self._close(mark)

    def _read_arithmetic(self) -> None:
        depth = 2
        while depth and self._at < self._end and (found := self._match(r"[A-Za-z_]\w*|[\s\S]")):
            if found[0] in "`$":
                self._read_expansion()
                continue
            self._at = found.end()
            depth += (found[0] == "(") - (found[0] == ")")
            if found[0].isidentifier():
                self.references.append(Reference(found[0], found.start(), self._in_document))

    def _read_here_documents(self) -> None:
        pending, self._pending = self._pending, []
        for marker, strips_tabs, command in pending:
            name, start = re.sub(r"""['"\\]""", "", marker), self._at
            end, after, is_continued = start, start, False
            while end < self._end:
                after = self.text.find("\n", end, self._end) + 1 or self._end
                line = self.text[end:after].rstrip("\n")
                if line.lstrip("\t" * strips_tabs) == name and not is_continued:
                    break
                end, is_continued = after, name == marker and (len(line) - len(line.rstrip("\\"))) % 2 == 1
            self._mark_quoted(start - 1, after - 1)
            self.documents.append((command, start, end))
            if name == marker:
                self._descend(self._read_live_document, end)
            self._at = after

    def _read_live_document(self) -> None:
        was_in_document, self._in_document = self._in_document, True
        while self._skip("`$"):
            self._read_expansion()
        self._in_document = was_in_document

    def _mark_quoted(self, start: int, end: int) -> None:
        self.quoted.update(range(self.line_at(start) + 1, self.line_at(end) + 1))
