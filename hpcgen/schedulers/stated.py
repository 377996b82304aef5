"""The directives of a hand-written header, as its lines state them, and what is wrong with them."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from typing import NamedTuple, TypeVar

from hpcgen.codes import Code
from hpcgen.errors import BadValue, Diagnostic, Origin
from hpcgen.model import Directive
from hpcgen.schedulers.manual import Fault, Manual

T = TypeVar("T")

MAX_DIRECTIVE_LENGTH = 8192

VARIABLE = re.compile(r"\$(?:\{\w+\}?|\(\w*|\w+)|^~|`")
PLACEHOLDER = re.compile(
    r"\{\{[^{}]{0,60}\}\}|\{%|(?<!\$)\{[\w. ]{1,60}(?:\[[-:\d]{1,9}\])?\}|<[A-Za-z][\w ./-]{0,60}>|@\w{1,60}@"
    r"|(?<![\w}])@[A-Za-z]\w*|%%[A-Z_]{2,60}%%|XXX\w{1,60}XXX|^![A-Z]+_\w+|\b__[A-Z_]{1,60}__"
)
_TYPOGRAPHY = re.compile(r"[\u00a0\u2010-\u2015\u201c\u201d\u2212]")
# In a name or a comment, the others do no harm.
_ALWAYS_WRONG = re.compile(r"\u00a0|\u201c(?=\w{1,9}\[)")


class Stated(NamedTuple):
    """One option of a script, in its full spelling."""

    option: str
    value: str | None
    line: int

    @property
    def text(self) -> str:
        return self.value or ""

    def __str__(self) -> str:
        return str(Directive(self.option, self.value))


class Findings:
    """Collects the findings about one script. docs/reference/findings.md lists the codes."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.all: list[Diagnostic] = []

    def error(self, code: Code, line: int | None, message: str, remedy: str = "", *, mild: bool = False) -> None:
        """A `mild` fault is one that does no harm in this script, or may do none."""
        self.all.append(Diagnostic(message, remedy, Origin(self.file, line), "", "note" if mild else "error", code))

    def note(self, code: Code, line: int | None, message: str, remedy: str = "") -> None:
        self.error(code, line, message, remedy, mild=True)

    def rejected(self, code: Code, line: int, text: str, problem: BadValue) -> None:
        """Reports text that the scheduler would refuse, by its cause if that is a blank left to fill in."""
        if blank := PLACEHOLDER.search(text):
            self.template(line, blank[0])
        elif code == "bad-value" and (variable := VARIABLE.search(text)):
            self.unexpanded(line, variable[0], "the job is refused; is this a template?")
        else:
            self.error(code, line, str(problem), problem.remedy)

    def template(self, line: int, blank: str, *, mild: bool = False) -> None:
        message = f"`{blank}` is a placeholder, so this is a template and not yet a job script"
        self.error("template", line, message, "Fill it in first.", mild=mild)

    def unexpanded(self, line: int, variable: str, consequence: str, *, mild: bool = False) -> None:
        message = f"no shell reads a directive, so `{variable}` stays as typed and {consequence}"
        remedy = "Write the value out, or give the option on the command line."
        self.error("unexpanded", line, message, remedy, mild=mild)


class Header:
    """The options that the scheduler would obey."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.stated: list[Stated] = []
        self.lines: set[int] = set()
        """The lines that hold them."""
        self.heterogeneous = False
        self.unreadable: set[str] = set()
        """Options whose value the scheduler would refuse."""
        self.expanded: Container[str] = ()
        """Options in whose value the scheduler substitutes variables, though it does not in every script."""
        self.shell: str | None = None
        """What a directive names to run a script with no #! line."""

    def add(self, line: int, text: str, split: Callable[[str], list[Directive]]) -> None:
        self.lines.add(line)
        try:
            if len(text) > MAX_DIRECTIVE_LENGTH:
                raise BadValue(f"the directive is past hpcgen's limit of {MAX_DIRECTIVE_LENGTH} characters")
            if pasted := _look_alike(text, _ALWAYS_WRONG):
                raise pasted
            self.stated += [Stated(found.option, found.value, line) for found in split(text)]
        except BadValue as problem:
            text = text[:MAX_DIRECTIVE_LENGTH]
            self.findings.rejected("bad-directive", line, text, _look_alike(text, _TYPOGRAPHY) or problem)

    def settle_repeats(self, *, adding_up: Container[str], first_wins: Container[str] = ()) -> None:
        """Keeps one of each option, except those whose repeats add up."""
        kept: dict[object, Stated] = {}
        for new in self.stated:
            old = kept.get(key := new[:2] if new.option in adding_up else new.option)
            winner, loser = (old, new) if old and new.option in first_wins else (new, old)
            if loser and loser.value != winner.value:
                message = f"`{loser}` has no effect, since line {winner.line} has `{winner}`"
                self.findings.note("repeated", loser.line, message, "Keep one of the two.")
            kept[key] = winner
        self.stated = list(kept.values())

    def report_unknown(self, program: str, known: frozenset[str], meant: Mapping[str, str | None], helps: str) -> None:
        """`meant` has the options for which the nearest known one would be a wrong guess."""
        for place, (option, _, line) in enumerate(one for one in self.stated if one.option not in known):
            # The search for a near option is slow, and a file may be nothing but nonsense.
            if guess := meant[option] if option in meant else place < 50 and nearest_option(option, known):
                message = f"{program} has no `{option}`, so the job is refused"
                self.findings.error("unknown-option", line, message, f"Did you mean `{guess}`?")
            else:
                message = f"{program} has no `{option}`; unless the site adds it, the job is refused"
                self.findings.note("unknown-option", line, message, f"See `{program} {helps}` on the cluster.")

    def hold_to(self, manual: Manual) -> None:
        """Reports values that are refused, options that queue no job, and options that do not go together."""
        for stated in self.stated:
            if stated.value is not None and stated.option in manual.values:
                self.parse(stated, manual.values[stated.option])
        conflicts = () if self.heterogeneous else manual.conflicts_in(self.directives)
        kinds: dict[Code, Iterable[Fault]] = {"bad-directive": manual.unfit_in(self.directives), "conflict": conflicts}
        for code, faults in kinds.items():
            for places, message, remedy, mild in faults:
                self.findings.error(code, self.stated[places[-1]].line, message, remedy, mild=mild)

    @property
    def directives(self) -> list[Directive]:
        return [Directive(option, value) for option, value, _ in self.stated]

    def all(self, *options: str) -> list[Stated]:
        return [stated for stated in self.stated if stated.option in options]

    def get(self, *options: str) -> Stated | None:
        return next((stated for stated in reversed(self.stated) if stated.option in options), None)

    def value(self, option: str, parse: Callable[[str], T]) -> T | None:
        """The option's value; None if it is absent, or bad, which is reported."""
        return self.parse(stated, parse) if (stated := self.get(option)) else None

    def parse(self, stated: Stated, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(stated.text)
        except BadValue as problem:
            refused = BadValue(f"`{stated}` is refused: {problem}", problem.remedy)
            self.findings.rejected("bad-value", stated.line, stated.text, refused)
            self.unreadable.add(stated.option)
            return None


def _look_alike(text: str, pattern: re.Pattern[str]) -> BadValue | None:
    if not (found := pattern.search(text.partition("#")[0])):
        return None
    message = f"{found[0]!a} only looks like a dash, a quote or a space, so the job is refused"
    return BadValue(message, "Type it again; it comes from a web page or a word processor.")


def count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,9}", text) or int(text) < least:
        raise BadValue(f"it must be a whole number from {least} up", "Correct it.")
    return int(text)


def signal_name(text: str) -> str:
    """`USR1` for `SIGUSR1`, `usr1` and Linux's 10."""
    name = text.upper().removeprefix("SIG")
    return {"1": "HUP", "2": "INT", "3": "QUIT", "10": "USR1", "12": "USR2", "15": "TERM", "23": "URG"}.get(name, name)


def nearest_option(option: str, known: Iterable[str]) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(option[:40].replace("_", "-"), sorted(known), n=1, cutoff=0.85)), None)
