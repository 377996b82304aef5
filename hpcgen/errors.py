"""Errors and notes, each with its place and its remedy."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from hpcgen.codes import Code


class Origin(NamedTuple):
    """Where a value was written."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Diagnostic(NamedTuple):
    """One finding. An error refuses the input; a note does not."""

    message: str
    remedy: str = ""
    origin: Origin | None = None
    key: str = ""
    severity: Literal["error", "note"] = "error"
    code: Code | None = None
    """None only for a failure that is not about a file's content, such as the scheduler's."""
    meant: str = ""
    """For an unknown key, the one that was probably meant."""
    mended_by_submit: bool = False
    kind: str = ""
    """Shared by the notes on a key that differ only in their numbers."""

    def __str__(self) -> str:
        return self.text()

    def text(self, *, with_code: bool = False) -> str:
        label = f"{self.severity} {self.code}" if with_code and self.code else self.severity
        text = ": ".join(str(part) for part in (self.origin, label, self.key, self.message) if part)
        return text + "".join(f"\n    {line}" for line in self.remedy.splitlines())

    def as_json(self) -> dict[str, str | int | None]:
        file, line = self.origin or (None, None)
        return {
            "file": file,
            "line": line,
            "severity": self.severity,
            "code": self.code,
            "key": self.key or None,
            "message": self.message,
            "remedy": self.remedy or None,
        }


class HpcgenError(Exception):
    """The input was refused. `diagnostics` holds every reason."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


def refusal(
    message: str, remedy: str = "", origin: Origin | None = None, key: str = "", *, code: Code | None = None
) -> HpcgenError:
    """An error with a single reason."""
    return HpcgenError(Diagnostic(message, remedy, origin, key, code=code))


def note(message: str, remedy: str = "", origin: Origin | None = None, *, code: Code | None = None) -> Diagnostic:
    return Diagnostic(message, remedy, origin, severity="note", code=code)


@contextlib.contextmanager
def coded(code: Code) -> Iterator[None]:
    """Gives the code to each reason for a refusal in the block or function that has none yet."""
    try:
        yield
    except HpcgenError as error:
        raise HpcgenError(*(found._replace(code=found.code or code) for found in error.diagnostics)) from None


class BadValue(ValueError):
    """A value that cannot be used, raised by code that does not know where the value was written."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.remedy = remedy


class Report:
    """Collects findings by dotted key, so that the user sees all of them at once."""

    def __init__(self, file: str = "", origins: Mapping[str, Origin] | None = None) -> None:
        self.file = file
        self.origins = origins or {}
        self.diagnostics: list[Diagnostic] = []

    def origin(self, key: str) -> Origin | None:
        """Where the key, or else the nearest key above it, was written."""
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins.get(key) or (Origin(self.file) if self.file else None)

    def error(self, code: Code, key: str, message: str, remedy: str = "", *, meant: str = "") -> None:
        self.diagnostics.append(Diagnostic(message, remedy, self.origin(key), key, "error", code, meant))

    def note(
        self, code: Code, key: str, message: str, remedy: str = "", *, kind: str = "", mended_by_submit: bool = False
    ) -> None:
        found = Diagnostic(message, remedy, self.origin(key), key, "note", code, "", mended_by_submit, kind)
        self.diagnostics.append(found)

    @contextlib.contextmanager
    def at(self, code: Code, key: str) -> Iterator[None]:
        """Ends the block at a `BadValue`, which becomes an error of the key."""
        try:
            yield
        except BadValue as problem:
            self.error(code, key, str(problem), problem.remedy)

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics.extend(diagnostics)

    @property
    def failed(self) -> bool:
        return any(found.severity == "error" for found in self.diagnostics)

    def refuses(self, key: str) -> bool:
        return any(found.severity == "error" and found.key == key for found in self.diagnostics)

    def raise_errors(self) -> None:
        if self.failed:
            raise HpcgenError(*self.in_order())

    def in_order(self) -> list[Diagnostic]:
        return in_order(self.diagnostics)


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """The findings by file and line, each once."""

    def place(found: Diagnostic) -> tuple[str, int]:
        return (found.origin.file, found.origin.line or 0) if found.origin else ("", 0)

    return sorted(dict.fromkeys(diagnostics), key=place)


def nearest(word: str, known: Iterable[str]) -> str:
    """The nearest known word, or nothing if none is near."""
    import difflib

    return "".join(difflib.get_close_matches(word.lower().replace("-", "_")[:80], list(known), n=1, cutoff=0.7))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    return f"Did you mean `{guess}`?" if (guess := nearest(word, known)) else ""


def either(choices: Iterable[str]) -> str:
    """Like `a, b or c`."""
    *others, last = list(choices) or [""]
    return f"{', '.join(others)} or {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def printable(text: str, instead: str = "?") -> str:
    return "".join(character if character.isprintable() else instead for character in text)
