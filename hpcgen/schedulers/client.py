"""What a scheduler tells of its jobs, in the same terms for each. `render` imports none of this."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from hpcgen.errors import refusal
from hpcgen.model import Plan
from hpcgen.schedulers import optional_part
from hpcgen.spec.ids import JobId, spans
from hpcgen.spec.profiles import Profile
from hpcgen.spec.schedulers import DESCRIPTORS

State = Literal["pending", "running", "suspended", "done", "failed", "cancelled", "timeout"]


class Record(NamedTuple):
    """A job, an element of an array, or all of its elements that have not started."""

    id: str
    """Like 1234, 1234_5, 1234_[6-99] or west:1234."""
    name: str
    state: State
    reason: str = ""
    """Why it waits or has ended, in the scheduler's words."""
    status: int | None = None
    """Once it has run to an end: its exit status, or 128 + the signal."""
    queue: str = ""
    hosts: str = ""
    output: str | None = None
    error: str | None = None
    """Absolute paths. The second is None unless standard error has a log of its own."""
    folder: str | None = None
    aliases: tuple[str, ...] = ()
    """Other ids that name it, alone or among others."""
    may_return: bool = False
    """Whether it has ended in a way after which the scheduler may queue it again."""
    own_index: int | None = None
    """As in HPCGEN_INDEX."""
    values: tuple[tuple[str, str], ...] = ()
    started: int | None = None
    """Seconds since 1970."""
    elapsed: int | None = None
    restarts: int | None = None
    peak_memory: int | None = None
    """Bytes."""

    @property
    def ended(self) -> bool:
        return self.state not in ("pending", "running", "suspended")

    @property
    def element(self) -> str:
        """Its index or indices, if it is part of an array."""
        found = re.search(r"_(\d+$|\[.*)", self.id)
        return found[1] if found else ""

    @property
    def indices(self) -> frozenset[int]:
        return frozenset(index for span in spans(self.element) for index in span)

    @property
    def job(self) -> str:
        """The id of the whole job."""
        return self.id.removesuffix(f"_{self.element}")


class Client(ABC):
    """A package's `client.CLIENT`."""

    accepted: re.Pattern[str]
    """Matches the submitter's line that has the new job's id, as the groups `job` and perhaps `cluster`."""
    unsure = re.compile(r"[Tt]imed? ?out")
    """Matches a failure after which the job may exist all the same."""
    disturbing: tuple[str, ...] = ()
    """Variables with which the submitter would not queue the job and print its id at once. It does not get them."""
    rehearsal: tuple[str, ...] = ()
    """The submitter's options to check a job without queueing it, if it has any."""
    copies_file = True
    """Whether a script that is named as a file is read at once, and not when the job starts."""
    forgets_elements = False
    """Whether it forgets the elements that have ended while the rest of their array is still there."""
    keeps_indices = False
    """Whether its index for an element is always HPCGEN_INDEX."""
    only_for_batch: tuple[str, ...] = ()
    """The options that an interactive job cannot have."""
    report_marks: tuple[str, str] | None = None
    """The first and last words of a report that the scheduler puts before a job's output."""
    default_logs: Mapping[str, bool] = {}
    """Patterns for its own names of logs, unless they end in .out or .err; each with whether it is for errors."""
    chatter = re.compile(r"(?!)")
    """Matches the scheduler's lines in a log that tell of no fault."""

    @abstractmethod
    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        """What the scheduler still knows of these jobs; with none named, of the user's. It may give more."""

    @abstractmethod
    def cancel(self, jobs: Sequence[JobId]) -> None:
        """It is no error if one has just ended."""

    def with_element(self, job: JobId) -> JobId:
        """With the element that the scheduler's own form of an id may hold."""
        return job

    def as_awaited(self, job: JobId, records: Sequence[Record]) -> JobId:
        """The id by which a dependency must name a job that the scheduler knows."""
        return job

    def interactive(self, plan: Plan, command: Sequence[str]) -> list[str]:
        """The words that get the plan's allocation, and run the command on its first node with this terminal."""
        raise refusal(f"hpcgen knows no interactive job on {plan.scheduler.title}")

    def options(self, plan: Plan) -> list[str]:
        """The header, for an interactive job's command line."""
        words: list[str] = []
        for option, value, _ in (each for each in plan.directives if each.option not in self.only_for_batch):
            flag, _, name = option.partition(" ")
            if value is None:
                words += filter(None, (flag, name))
            else:
                words += [f"{flag}={value}"] if flag.startswith("--") else [flag, f"{name}={value}" if name else value]
        return words

    def overridden(self, plan: Plan) -> dict[str, str]:
        """The variables in the environment that beat an option of the header, with that option."""
        return {}

    def withheld(self, plan: Plan) -> dict[str, str]:
        """Those that would beat an option that the script counts on, with that option. The submitter gets none."""
        return {}

    def unescaped(self, log: str) -> str:
        """A header's log, with no character that has a meaning but %."""
        return log

    def history(self, job: JobId) -> list[Record]:
        """What accounting knows of a job that the scheduler has forgotten. Nothing, where there is no accounting."""
        return []

    def held_back(self, record: Record) -> tuple[str, str]:
        """The output and errors of a running job that have not reached its logs yet."""
        return "", ""


def client_for(profile: Profile) -> Client:
    scheduler = DESCRIPTORS[profile.scheduler]
    if not scheduler.allocates:
        remedy = "`hpcgen run` runs a job on this machine. For a cluster, name its profile with -p."
        raise refusal(f"the profile `{profile.name}` has no scheduler", remedy)
    if not (module := optional_part(scheduler.name, "client")):
        raise refusal(f"hpcgen only writes scripts for {scheduler.title}", f"Render one, then: {scheduler.submit_hint}")
    client: Client = module.CLIENT
    return client
