"""Groups the scanner's words and operators into commands."""

from __future__ import annotations

from hpcgen.shell.commands import HEADS, Command, Word

_OPENERS = frozenset({"if", "while", "until", "for", "foreach", "select", "case", "{"})
_CLOSERS = frozenset({"fi", "endif", "done", "end", "esac", "}"})
KEYWORDS = _OPENERS | _CLOSERS | HEADS | {"then", "do", "else", "elif", "!", "time", "coproc", "]]"}


class CommandList:
    """The whole text, or the inside of a substitution or an array. It adds to the `commands` and `functions` given."""

    def __init__(self, commands: list[Command], functions: dict[str, range], outer: CommandList | None = None) -> None:
        self.command = Command()
        self.parentheses = 0
        self.in_pattern = False
        self._commands, self._functions, self._outer = commands, functions, outer
        self._head = ""
        self._open: list[str] = []
        self._defining: list[tuple[Word, int]] = []
        self._line: list[Command] = []

    @property
    def in_test(self) -> bool:
        """Between `[[` and `]]`, operators belong to the test."""
        return self._head == "[[" and self.command.words[-1].text != "]]"

    @property
    def in_function(self) -> bool:
        return bool(self._defining or (self._outer and self._outer.in_function))

    def add_word(self, word: Word) -> bool:
        """True if it is a keyword."""
        text, words = word.text, self.command.words
        if self.in_pattern and text != "esac":
            return False
        if text in KEYWORDS and (not words or self._may_be_keyword(text)):
            self._add_keyword(word)
            return True
        if words or self.command.before != "time" or text not in ("-p", "--"):
            words.append(word)
        if self._head == "function":
            self.define()
        return False

    def _may_be_keyword(self, text: str) -> bool:
        """Where one needs no `;` before it."""
        count = len(self.command.words)
        if self._head in ("for", "select"):
            return (text == "do" and count <= 2) or (text == "{" and count == 1)
        if self._head == "case":
            return text == "in" and count == 2
        return not self.in_test if self._head == "[[" else (self.command.before, count, text) == ("coproc", 1, "{")

    def _add_keyword(self, word: Word) -> None:
        text = word.text
        if self._head:
            self.finish()
        self.in_pattern = text == "in" and self._open[-1:] == ["case"]
        if text in _OPENERS:
            self._open.append(text)
            self.command = Command()
        elif text in _CLOSERS:
            self._close(word.end)
        elif text == "coproc" or (text == "time" and self.command.before not in ("|", "|&")):
            self.command.before = text
        if text in HEADS and not self.in_pattern:
            self._head = text
            self.command.words.append(word)

    def add_operator(self, text: str, end: int) -> None:
        if self.in_pattern:
            self.in_pattern = text != ")"
            return
        self.finish(text.strip())
        if text == "(":
            self._open.append(text)
            self.parentheses += 1
        elif text == ")" and self.parentheses:
            self._close(end)
            self.parentheses -= 1
        elif text == "&":
            while self._line:
                self._line.pop().in_background = True
        elif text in (";;", ";&", ";;&"):
            self.in_pattern = self._open[-1:] == ["case"]
        elif text == "\n" or (text == ";" and not self._open):
            self._line.clear()

    def define(self) -> None:
        """Takes the last word for the name of a function that starts here."""
        if self.command.words:
            self._defining.append((self.command.words[-1], len(self._open)))
        self.command, self._head = Command(), ""

    def _close(self, end: int) -> None:
        del self._open[-1:]
        if self._defining and self._defining[-1][1] == len(self._open):
            name, _ = self._defining.pop()
            self._functions[name.text] = range(name.start, end)

    def finish(self, operator: str = "") -> None:
        command = self.command
        if command.words:
            command.after, command.substituted = operator, bool(self._outer)
            command.nested, command.in_function = bool(self._open or self._outer), self.in_function
            self._commands.append(command)
            self._line.append(command)
        self.command, self._head = Command(operator or ("" if command.words else command.before)), ""
