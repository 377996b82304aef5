"""What reading a hand-written header yields, whichever scheduler it is for."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hpcgen.errors import counted
from hpcgen.model import Directive
from hpcgen.schedulers.stated import (
    Findings,
    Header,
    Stated,
)
from hpcgen.shell.scanner import Body
from hpcgen.spec.arrays import Array
from hpcgen.spec.descriptor import Descriptor
from hpcgen.spec.fields import Memory
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Site

Form = Literal["keys", "both", "raw"]
"""How a part enters a job file. With `both`, the script's own scheduler gets the directives and others the keys."""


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
