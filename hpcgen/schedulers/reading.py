"""What reading a hand-written header yields, whichever scheduler it is for."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from hpcgen.codes import Code
from hpcgen.errors import BadValue, Diagnostic, Origin, counted
from hpcgen.model import Directive
from hpcgen.schedulers.manual import Fault, Manual
from hpcgen.shell.scanner import Body
from hpcgen.spec.arrays import Array
from hpcgen.spec.descriptor import Descriptor
from hpcgen.spec.fields import Memory
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Site

T = TypeVar("T")

MAX_DIRECTIVE_LENGTH = 8192

Form = Literal["keys", "both", "raw"]
"""How a part enters a job file. With `both`, the script's own scheduler gets the directives and others the keys."""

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


class ResourceSets(NamedTuple):
    """What jsrun takes from whole nodes."""

    total: int | None
    per_node: int | None
    tasks: int
    cpus: int
    gpus: int
    """These three are for each set."""


class Use(NamedTuple):
    """What the body does with the allocation, which decides what some directives mean."""

    launches: bool = False
    """Whether it names a program that starts tasks."""
    ranks: int | None = None
    """How many it starts, if every launch agrees; 0 for one on each node."""
    variables: frozenset[str] = frozenset()
    """The scheduler's variables that it names."""
    by_hpcgen: bool = False
    """Whether hpcgen will start the ranks, and give each its GPUs."""
    resource_sets: tuple[ResourceSets, ...] = ()
    body: Body | None = None
    """None unless it is hand-written."""


@dataclass
class Part:
    """Some directives, and the job keys that say the same."""

    stated: list[Stated]
    keys: dict[str, Any] = field(default_factory=dict)
    """Dotted keys, with values as a job file spells them."""
    form: Form = "keys"
    fallback: Form = "raw"
    """The form to take if the keys turn out not to give the same request. With `keys`, they always stay."""
    generated: tuple[str, ...] = ()
    """Options that hpcgen writes unasked, and that must go if the directives stay raw."""
    omit: tuple[str, ...] = ()
    """Options that must go in every form."""
    at_home: tuple[str, ...] = ()
    """Keys that only the script's own scheduler gets."""
    away: tuple[str, ...] = ()
    """Keys for logs that, with `both`, only the other schedulers get."""
    note: str = ""
    remedy: str = ""

    def __post_init__(self) -> None:
        self.keys = {key: value for key, value in self.keys.items() if value is not None}
        if not self.keys:
            self.form = "raw"

    @property
    def line(self) -> int | None:
        return self.stated[0].line if self.stated else None


class EarlySignal(NamedTuple):
    """A signal that the script's shell gets before the time limit."""

    line: int
    signal: str
    reaches_program: bool


class StandIn(NamedTuple):
    """A line of `init` that sets a variable where the scheduler does not."""

    line: str
    always: bool = False
    """Whether a job gets it even if its script does not name the variable."""


@dataclass
class Reading:
    """What a header asks for. None stands for what it leaves open."""

    header: Header
    parts: list[Part] = field(default_factory=list)
    nodes: int | None = None
    tasks: int | None = None
    """In all, as the scheduler counts them: on LSF, slots."""
    ranks: int | None = None
    """In all, as the job file counts them."""
    cpus: int | None = None
    gpus_per_node: int | None = None
    gpu_mode: str = "shared"
    gpu_dedicated: bool = True
    gpu_model: str | None = None
    mps: bool = False
    binds_gpus: bool = False
    """Whether the scheduler gives each task GPUs of its own."""
    whole_nodes: bool = False
    memory: Memory | None = None
    walltime: int | None = None
    queue: str | None = None
    array: Array | None = None
    logs: list[Stated] = field(default_factory=list)
    workdir: str = ""
    warning: EarlySignal | None = None
    unlike_twins: set[str] = field(default_factory=set)
    """The scheduler's variables that in this job differ from the HPCGEN_ variable of the same meaning."""
    twins: Mapping[str, str] = field(default_factory=dict)
    """Variables of the script's dialect, beyond the scheduler's `portable_variables`."""
    stand_ins: dict[str, StandIn] = field(default_factory=dict)
    starts_elsewhere: bool = False
    """Whether the scheduler may start the script outside the folder where it was submitted."""

    def add(self, stated: Iterable[Stated | None], keys: dict[str, Any] | None = None, **details: Any) -> Part:
        self.parts.append(Part([one for one in stated if one], keys or {}, **details))
        return self.parts[-1]

    def add_text(self, option: str, key: str) -> str | None:
        """Takes an option whose value is the key's."""
        if not (stated := self.header.get(option)):
            return None
        self.add([stated], {key: stated.text or None})
        return stated.text

    def add_placement(self, stated: Iterable[Stated | None], keys: dict[str, Any], generated: tuple[str, ...]) -> None:
        """Takes counts that leave the scheduler a choice. It keeps that choice, and the other gets the keys."""
        note = "the header does not say how many tasks each node gets, so the counts stay raw"
        remedy = "carry them over"
        if keys.get("tasks_per_node"):
            note += f"; elsewhere the job gets {counted(keys['nodes'], 'node')} with {keys['tasks_per_node']} on each"
            remedy = "choose another layout"
        remedy = f"To {remedy}, set `nodes` and `tasks_per_node`."
        self.add(stated, keys, form="both", generated=generated, note=note, remedy=remedy)

    def add_array(self, stated: Stated, array: Array, keys: dict[str, Any] | None = None) -> None:
        self.array = array
        indices = array.spell() + (f"%{array.at_once}" if array.at_once else "")
        self.add([stated], (keys or {}) | {"array": indices}, fallback="both")

    def add_workdir(self, option: str) -> None:
        # The directive stays, since the scheduler also opens the logs there.
        if stated := self.header.get(option):
            self.workdir = stated.text
            literal = stated.text and not re.search(r"[$%~]", stated.text)
            self.add([stated], {"workdir": stated.text if literal else None}, form="both")

    def add_the_rest(self, *, taken_apart: Container[str] = ()) -> None:
        """Whatever no part has taken stays raw."""
        taken = {stated.option for part in self.parts for stated in part.stated}
        for stated in self.header.stated:
            if stated.option not in taken and stated.option not in taken_apart:
                self.add([stated])

    def line_of(self, key: str) -> int | None:
        """The line of the directive that became a key."""
        return next((part.line for part in self.parts if key in part.keys), None)


class Options(NamedTuple):
    """A scheduler's options, by what they are about."""

    name: Sequence[str] = ()
    nodes: Sequence[str] = ()
    tasks: Sequence[str] = ()
    cpus: Sequence[str] = ()
    environment: Sequence[str] = ()
    warning: Sequence[str] = ()
    remarks: Sequence[str] = ()
    """Their text is only for people."""
    free_text: Sequence[str] = ()
    """With any text in these, the scheduler still runs the job."""
    expanded: Sequence[str] = ()
    """A shell reads these, or the scheduler substitutes variables in them."""
    requirements: Sequence[str] = ()
    """A raw one merges with the generated one, and `N*{...}` in one is no placeholder."""
    addresses: Sequence[str] = ()
    """In these, `@NAME` is a server and no placeholder."""


class Dialect(NamedTuple):
    """All that differs between schedulers in a hand-written script. A scheduler's `reader.py` has it as `DIALECT`."""

    scheduler: Descriptor
    directive: re.Pattern[str]
    read: Callable[[Sequence[str], Container[int], Findings], Header]
    """Takes the lines, and the numbers of those that are inside a here-document or quotes."""
    interpret: Callable[[Header, Use, Site | None], Reading]
    options: Options
    programs: Sequence[str]
    """Its commands that a job's body may call."""
    task_counts: Sequence[str]
    """The variables that hold the number of tasks."""
    default_shell: str | None
    """What runs a script with no #! line. None if that is refused."""
    without_log_folder: str
    """What happens then."""
    element_token: tuple[str, str]
    """A pattern for what gives each array element a log of its own, and the token to suggest."""
    job_name: Callable[[str], str]
    """Makes one from the name of the script's file."""
    implied: Mapping[tuple[str, str | None], str]
    """Directives that a job need not state, each with the start of the keys that bring it; empty for always."""
    additions: Callable[[Header, Directive], list[str] | None]
    """What a generated directive says beyond the header, or None if only the presence of its option tells."""
    check_site: Callable[[Reading, Profile], None]
    """Reports spellings that the site does not take."""
    suffixes: Sequence[str] = ()
    """Those that people give its scripts, besides `sh`."""
    without_shebang: str = ""
    """What happens then, if `default_shell` is only a guess."""
    host_file: str = ""
    """The variable that names a file with a line for each task."""
    check_body: Callable[[Reading, Body], None] | None = None
    """Reports commands of a hand-written script that go wrong only under this scheduler."""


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
