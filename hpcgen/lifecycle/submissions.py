"""What `submit` keeps of each job: a JSON file under .hpcgen/ in the submission folder. It is a stored format."""

import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pydantic

from hpcgen.errors import Diagnostic, HpcgenError, Origin, refusal
from hpcgen.model import Scheduler
from hpcgen.names import file_stem
from hpcgen.results import create
from hpcgen.spec.arrays import Array, Axis, Sweep, parse_array
from hpcgen.spec.documents import Document
from hpcgen.spec.ids import JobId

VERSION = 1
FOLDER = ".hpcgen"

OnDamage = Callable[[list[Diagnostic]], object]


class Layer(pydantic.BaseModel):
    """A job file or a setting as it was read."""

    file: str
    data: dict[str, Any]
    lines: dict[str, int | None]

    @staticmethod
    def of(document: Document) -> "Layer":
        lines = {key: origin.line for key, origin in document.origins.items() if not key[-1:].isdigit()}
        return Layer(file=document.file, data=document.data, lines=lines)

    def document(self) -> Document:
        return Document(self.data, {key: Origin(self.file, line) for key, line in self.lines.items()}, self.file)


class Submission(pydantic.BaseModel):
    version: int = VERSION
    job: str
    cluster: str | None
    number: str
    """HPCGEN_JOB_ID."""
    scheduler: str
    name: str
    submitted: float
    replaces: str | None
    """The first of the jobs that have tried this same work."""

    profile: str
    defaults: Layer | None
    """The user's own."""
    bases: list[Layer]
    file: Layer
    settings: list[Layer]
    arguments: list[str]
    force: bool
    snapshot: str | None
    after: dict[str, list[str]]

    indices: str | None
    """Of its elements or members, as in HPCGEN_INDEX."""
    numbers: str | None
    """The scheduler's for the same elements, in the same order. None for a farm."""
    at_once: int | None
    lowest: int | None
    """The lowest index of the array that it is part of."""
    axes: list[tuple[str, list[str], int]]
    member_logs: list[str]
    rank_log: str | None

    @property
    def id(self) -> JobId:
        return JobId(self.job, cluster=self.cluster)

    @property
    def work(self) -> str:
        """Equal for a job and all that were submitted in its place."""
        return self.replaces or str(self.id)

    @property
    def is_farm(self) -> bool:
        return bool(self.member_logs)

    @functools.cached_property
    def elements(self) -> Array | None:
        return parse_array(self.indices) if self.indices else None

    @functools.cached_property
    def index_by_number(self) -> dict[int, int]:
        if not self.elements:
            return {}
        numbers = parse_array(self.numbers) if self.numbers else self.elements
        return dict(zip(numbers.indices(), self.elements.indices(), strict=True))

    @functools.cached_property
    def sweep(self) -> Sweep:
        return Sweep(tuple(Axis(name, tuple(values), stride) for name, values, stride in self.axes), 0)


def own_folder(*parts: str) -> Path:
    """A folder under .hpcgen/ that git passes over, and that only the user can enter."""
    path = Path(FOLDER, *parts)
    try:
        Path(FOLDER).mkdir(exist_ok=True)
        path.mkdir(0o700, exist_ok=True)
        if not (ignore := Path(FOLDER, ".gitignore")).exists():
            ignore.write_text("*\n")
    except OSError as error:
        raise refusal(f"cannot make this folder: {error.strerror}", origin=Origin(str(path.absolute()))) from None
    return path


def jobs_folder() -> str:
    """In a folder that several users share, each has their own."""
    return f"jobs-{os.getuid()}"


def _file_name(number: str, cluster: str | None) -> str:
    return file_stem(f"{cluster}-{number}" if cluster else number) + ".json"


def save(submission: Submission) -> None:
    """A record appears whole or not at all. One of an older job with the same id is kept beside it."""
    path = own_folder(jobs_folder()) / _file_name(submission.number, submission.cluster)
    draft = path.with_suffix(f".{os.urandom(6).hex()}")
    create(draft, json.dumps(submission.model_dump(), indent=1) + "\n", 0o600)
    if path.exists():
        path.rename(f"{draft}.older")
    draft.rename(path)


def _load(path: Path) -> Submission:
    origin = Origin(str(path))
    remedy = "Move it away. The job can still be followed by its id, and submitted again from its file."
    try:
        data = json.loads(path.read_bytes())
        if isinstance(version := data["version"], int) and version > VERSION:
            message = f"this record is from a newer hpcgen: its version is {version}, and this one reads {VERSION}"
            raise refusal(message, "Upgrade hpcgen.", origin)
        submission = Submission.model_validate(data, strict=False)
        submission.index_by_number  # noqa: B018 (which checks the indices)
    except OSError as error:
        raise refusal(f"cannot read this record of a job: {error.strerror}", origin=origin) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise refusal("this record of a job is damaged", remedy, origin) from None
    return submission


def find(scheduler: Scheduler, job: JobId, folders: Sequence[str] = ("",)) -> tuple[Submission, str] | None:
    """The job's record, and the first of the submission folders that has one."""
    for folder in folders:
        path = Path(folder, FOLDER, jobs_folder(), _file_name(scheduler.in_file_names(job.job), job.cluster))
        if os.path.isfile(path) and (submission := _load(path)).scheduler == scheduler.name:
            return submission, folder
    return None


def newest_first(on_damage: OnDamage | None = None) -> Iterator[Submission]:
    """Those of the current folder. With `on_damage`, one that cannot be read is passed over."""
    paths = Path(FOLDER, jobs_folder()).glob("*.json")
    for path in sorted(paths, key=lambda path: (path.stat().st_mtime_ns, len(path.name), path), reverse=True):
        try:
            yield _load(path)
        except HpcgenError as error:
            if not on_damage:
                raise
            on_damage(as_notes(error))


def as_notes(error: HpcgenError) -> list[Diagnostic]:
    return [found._replace(severity="note") for found in error.diagnostics]
