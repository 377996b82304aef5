"""What resolving a job yields, and what the schedulers and launchers offer to the rest."""

from __future__ import annotations

import re
import shlex
from abc import abstractmethod
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from hpcgen.errors import BadValue, Origin, Report
from hpcgen.names import user_name
from hpcgen.spec.arrays import Array
from hpcgen.spec.descriptor import Descriptor
from hpcgen.spec.fields import Memory
from hpcgen.spec.job import Bind, Job, Visible
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import GPU_VARIABLES, NodeType, Site

# The status with which a script asks to be run again.
REQUEUE_STATUS = 99

Role = Literal["nodes", "tasks", "cpus", "gpus", "binding", "workdir", "output", "error", "array"]
SHAPE_ROLES = frozenset({"nodes", "tasks", "cpus", "gpus"})

_CONTROL = re.compile("[\x00-\x1f\x7f]")


class Request(NamedTuple):
    """The resources that a job or a hand-written script asks for. None stands for the scheduler's default."""

    nodes: int = 1
    tasks_per_node: int = 1
    """As the scheduler counts them: a per-node launcher is one task."""
    cpus_per_node: int = 1
    gpus_per_node: int = 0
    memory: Memory | None = None
    walltime: int | None = None
    gpu_mode: str = "shared"
    gpu_dedicated: bool = True
    gpu_model: str | None = None

    @property
    def memory_per_node(self) -> int | None:
        """Megabytes; None if the job leaves it open or takes all that there is."""
        if not self.memory or not self.memory.megabytes:
            return None
        count = {"node": 1, "task": self.tasks_per_node, "cpu": self.cpus_per_node, "gpu": self.gpus_per_node}
        return self.memory.megabytes * count[self.memory.per]


class Directive(NamedTuple):
    """One scheduler option, in its full spelling, with its value unquoted."""

    option: str
    value: str | None = None
    key: str = ""
    """The job key that it comes from, for messages."""

    def __str__(self) -> str:
        """An option of two words, like `-l walltime`, has its value after an equals sign."""
        return self.option if self.value is None else f"{self.option}{'=' if ' ' in self.option else ' '}{self.value}"


def require_one_line(value: str) -> None:
    if found := _CONTROL.search(value):
        raise BadValue(f"a directive cannot hold {found[0]!r}", "Remove that character.")


class SiteLine(NamedTuple):
    """A line that a site's template adds to the header."""

    text: str
    origin: Origin
    comes_first: bool = False
    """Whether it stands above the job's own lines, and so gives way to them."""


class SiteHeader(NamedTuple):
    added: tuple[SiteLine, ...] = ()
    removed: frozenset[str] = frozenset()
    """Lines of the job's own that it filters out."""
    astray: tuple[SiteLine, ...] = ()
    """Directives in its other blocks."""


class Member(NamedTuple):
    """The size of a farm's members."""

    nodes: int
    units: int
    """On each of its nodes: GPUs, or in a job without any, CPUs."""
    ranks_per_node: int


class Farm(NamedTuple):
    members: Array
    member: Member
    slots_per_node: int
    slots: int
    """How many members run at once."""
    retries: int
    output: str = ""
    """A member's log, with ${HPCGEN_JOB_ID} and ${HPCGEN_INDEX}, and $$ for a dollar sign."""
    error: str | None = None


class Snapshot(NamedTuple):
    folder: str
    """Its `code` is the copy."""
    checkout: str
    start: str
    """The submission folder, from the checkout's root."""
    commit: str
    """In words."""
    follows_others: bool
    """Whether its jobs wait for some that run in other copies."""


class Plan(NamedTuple):
    """Everything that is known of a job at render time."""

    job: Job
    profile: Profile
    scheduler: Scheduler
    launcher: Launcher
    request: Request
    name: str
    queue: str | None
    """As the scheduler names it; alternatives are joined by commas."""
    queue_name: str | None
    """The profile's name for the queue whose defaults the job has."""
    qos: str | None
    node: NodeType | None
    whole_node: bool
    ranks_per_node: int
    cpus_per_rank: int
    ranks_follow_cpus: bool
    """Whether the node lowers or raises the rank count to its CPU limit."""
    visible: Visible
    bind: Bind
    launches: bool
    """Whether hpcgen starts the program, as opposed to a `script` that never calls `launch`."""
    arguments: tuple[str, ...] = ()
    array: Array | None = None
    farm: Farm | None = None
    """With one, there is no `array`."""
    output: str = ""
    """The log, in the scheduler's own patterns."""
    error: str | None = None
    directives: tuple[Directive, ...] = ()
    header: tuple[str, ...] = ()
    """The directives as lines of the script, with any comments of the site's template."""
    site_header: SiteHeader | None = None
    raw_roles: frozenset[Role] = frozenset()
    """What raw directives have taken over."""
    sources: tuple[str, ...] = ()
    """The job's file and the profile's, less the built-in ones."""
    single_jobs: frozenset[str] = frozenset()
    """Jobs that this one waits for, and that are known not to be arrays."""
    awaited_arrays: tuple[tuple[str, Array], ...] = ()
    """The elements of jobs that it waits for, where they are known."""
    awaited_files: tuple[tuple[str, str], ...] = ()
    """How it waits for which job files. `submit` turns them into ids."""
    rank_log: str | None = None
    """Like a farm's logs, and with ${HPCGEN_RANK}."""
    recorded: bool = False
    """Whether `submit` sends it, and so its script keeps a journal."""
    snapshot: Snapshot | None = None
    interactive: bool = False
    detached: bool = False
    """Whether it is made for no user and no folder in particular, so that it is the same for everyone."""

    @property
    def site(self) -> Site:
        return self.profile.site

    @property
    def settings(self) -> Any:
        """The profile's section for this scheduler, of the type that its descriptor names."""
        return self.profile.site.settings

    @property
    def user(self) -> str:
        return "USER" if self.detached else user_name()

    @property
    def vendor(self) -> str:
        return self.node.gpu_vendor if self.node else "nvidia"

    @property
    def gpu_variable(self) -> str:
        return GPU_VARIABLES[self.vendor]

    @property
    def in_array(self) -> bool:
        return bool(self.array) or "array" in self.raw_roles

    @property
    def elements(self) -> Array | None:
        """Those of its array, or its farm's members."""
        return self.farm.members if self.farm else self.array

    @property
    def units_per_node(self) -> int:
        """What farms and launches share out: GPUs, or in a job without any, CPUs."""
        if self.farm:
            return self.farm.slots_per_node * self.farm.member.units
        return self.request.gpus_per_node or self.request.cpus_per_node

    @property
    def launch_nodes(self) -> int:
        """The most that one launch takes."""
        return self.farm.member.nodes if self.farm else self.request.nodes

    @property
    def is_monitored(self) -> bool:
        """Intel's driver has no plain figure for use, and only a job whose nodes are known can reach them all."""
        if not self.job.monitor:
            return False
        can_reach = self.scheduler.starts_on_node(self.site) and not self.raw_roles & {"nodes", "gpus"}
        return bool(self.request.gpus_per_node) and self.vendor != "intel" and can_reach

    @property
    def uses_mps(self) -> bool:
        return bool(self.request.gpus_per_node) and self.job.gpu.mps != "no"

    def program(self, name: str, default: str = "") -> str:
        """The site's name for a launcher or a container runtime."""
        return self.site.programs.get(name, default or name)


class Scheduler(Descriptor):
    """Writes the header. A package's `scheduler.SCHEDULER` derives from its descriptor and from this."""

    option_roles: Mapping[str, Role] = {}
    same_as: Mapping[str, str] = {}
    """Options that take the place of another."""
    repeatable: frozenset[str] = frozenset()

    @abstractmethod
    def directives(self, plan: Plan, report: Report) -> list[Directive]:
        """The header that the job's keys ask for."""

    def adapt(self, job: Job, site: Site, report: Report) -> Job:
        """The job as far as this scheduler can honour it, with a note or an error for the rest."""
        return job

    def log_pattern(self, token: str, plan: Plan, in_array: bool) -> str:
        """This scheduler's spelling of a `%` token of a log path."""
        return token

    def split(self, text: str) -> list[Directive]:
        """The options in a raw directive. By default one, with at most one value, quoted as for a shell."""
        try:
            option, *values = shlex.split(text.strip().removeprefix(self.prefix))
        except ValueError as error:
            raise BadValue(f"this cannot be read: {error}") from None
        if not re.fullmatch(r"-[\w=.,:/-]+", option) or values[1:]:
            raise BadValue("this is not one option with its value", "Quote a value that holds a space.")
        return [Directive(option, *values)]

    def spell(self, directive: Directive) -> str:
        """The line of the script. Raises `BadValue` if no directive can hold the value."""
        require_one_line(directive.value or "")
        return f"{self.prefix} {shlex.join(word for word in directive[:2] if word is not None)}"

    def canonical(self, option: str) -> str:
        """The full spelling of an option."""
        return option

    def roles(self, directive: Directive) -> set[Role]:
        return {self.option_roles[directive.option]} if directive.option in self.option_roles else set()

    def override(self, header: list[Directive], raws: list[Directive], report: Report) -> list[Directive]:
        """The header with each raw directive where the first one that it replaces stood, or else at the end."""
        replaced = {self.same_as.get(raw.option, raw.option) for raw in raws} - self.repeatable
        places: dict[str | int, list[Directive]] = {}
        for position, directive in enumerate(header + raws):
            family = self.same_as.get(directive.option, directive.option)
            places.setdefault(family if family in replaced else position, []).append(directive)
        return [self.merge(rivals, report) if place in replaced else rivals[0] for place, rivals in places.items()]

    def merge(self, rivals: list[Directive], report: Report) -> Directive:
        """The one directive for several with the same place, of which the last is raw."""
        return rivals[-1]

    def keeps(self, header: Sequence[Directive], wanted: Directive) -> bool:
        """Whether the merged header still says what a generated directive did."""
        return any(directive[:2] == wanted[:2] for directive in header)

    def logs_in(self, header: Iterable[Directive]) -> dict[Role, Directive]:
        """The logs that a header names, each with its pattern as the value."""
        return {role: directive for directive in header for role in self.roles(directive) & {"output", "error"}}

    def check_raw(self, header: list[Directive], raws: list[Directive], site: Site, report: Report) -> None:
        """Reports the raw directives, now merged into the header, with which the job would not be queued."""

    def settle_header(self, plan: Plan, report: Report) -> Plan:
        """The last word on the directives, once the raw ones are among them."""
        return plan

    def cluster(self, plan: Plan) -> str | None:
        """The cluster that the job goes to, or several joined by commas; None for this machine's own."""
        return None

    def binds(self, launcher: str) -> bool:
        """Whether it can bind the ranks that a launcher starts."""
        return False

    def numbered(self, plan: Plan) -> Array:
        """Its own indices for the elements of the plan's array, in their order."""
        return plan.array or Array(())

    def most_launches(self, site: Site) -> int | None:
        """How often one job may call its launchers."""
        return None

    def gives_whole_nodes(self, site: Site) -> bool:
        return not self.allocates or not self.starts_on_node(site)

    def starts_on_node(self, site: Site) -> bool:
        """Whether the script itself runs on one of the job's nodes."""
        return True

    def warning_signal(self, job: Job) -> str:
        """The signal with which the scheduler warns the script of the time limit."""
        return "URG"

    def script_values(self, plan: Plan) -> Mapping[str, Any]:
        """What `read_allocation` in its template needs to know of the header."""
        return {}


class Launcher:
    name: str
    visible: Visible = "own"
    """The default of `gpu.visible`."""
    native = False
    """Whether it is part of one scheduler."""
    per_node = False
    """Whether it runs once on each node and starts the workers itself."""
    forks = False
    """Whether the script may have to start each node's ranks."""
    binds = False
    places_launches = False
    """Whether it keeps launches that run at the same time apart."""
    meets_at_port = False
    allows_uneven_nodes = False
    takes_rendezvous_timeout = False
    own_options = ""
    """Options that set the number, the place or the GPUs of ranks, which the job's keys must decide."""

    @property
    def template(self) -> str:
        return self.name

    def reaches_hosts(self, natives: Container[str]) -> bool:
        """Whether, beside these launchers of the scheduler's, it starts its processes on the hosts itself."""
        return False

    def check(self, plan: Plan, report: Report) -> None:
        if self.native and self.name not in plan.scheduler.launchers:
            report.error(
                "unsupported",
                "launcher",
                f"{plan.scheduler.title} has no {self.name}",
                "`launcher: mpi` works everywhere.",
            )
        elif not plan.scheduler.starts_on_node(plan.site) and plan.launches and self.name != "jsrun":
            report.error(
                "unsupported", "launcher", "at this site the script runs on a launch node", "Use `launcher: jsrun`."
            )
        if plan.job.timeouts.rendezvous and not self.takes_rendezvous_timeout:
            report.note(
                "ignored-key", "timeouts.rendezvous", f"ignored, since the launcher `{self.name}` has no such option"
            )
        self.check_arguments(plan, report)

    def check_arguments(self, plan: Plan, report: Report) -> None:
        reserved = self.own_options.split()
        for argument in plan.job.launcher_args:
            option = argument.partition("=")[0].replace("_", "-")
            if argument == ":" or option in reserved or (option[:2] in reserved and option[2:].isdigit()):
                message = f"with `{argument}`, the launch would no longer match the header and the wrapper"
                report.error(
                    "conflict", "launcher_args", message, "Use the job's keys, such as `tasks_per_node` and `bind`."
                )
