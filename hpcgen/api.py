"""`hpcgen.render` and `hpcgen.submit`. They import the rest when they are called, so that `import hpcgen` is quick."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from hpcgen.errors import Diagnostic, refusal

if TYPE_CHECKING:
    from hpcgen.model import Plan
    from hpcgen.schedulers.client import Client
    from hpcgen.spec.documents import Document
    from hpcgen.spec.ids import JobId

PathLike = str | os.PathLike[str]


class HpcgenNote(UserWarning):
    """What the command line prints as a note."""


class Job:
    """A job that `hpcgen.submit` has queued. Its methods raise `HpcgenError` where the commands would fail."""

    def __init__(self, id: JobId, plan: Plan, client: Client) -> None:
        self._id, self._plan, self._client = id, plan, client

    def __repr__(self) -> str:
        return f"<hpcgen.Job {self.id}>"

    @property
    def id(self) -> str:
        """As `hpcgen submit` prints it."""
        return str(self._id)

    def status(self) -> list[dict[str, Any]]:
        """What `hpcgen status --json` gives: one entry for a plain job, and one for each element or member."""
        from hpcgen.lifecycle import reports

        return list(map(reports.as_json, reports.records_of(self._plan.scheduler, self._client, [self._id], _warn)))

    def wait(self) -> int:
        """Waits for the end, and returns the status that `hpcgen submit --wait` would."""
        from hpcgen.lifecycle import reports, watching

        return watching.exit_status(reports.outcome(self._client, {self._id: self._plan}))

    def cancel(self) -> None:
        """Asks the scheduler to end it. That is no error if it has ended."""
        from hpcgen.lifecycle import watching
        from hpcgen.lifecycle.recalling import Recalling

        watching.cancel(Recalling(self._plan.scheduler, self._client), [self._id])


Awaited = Job | str | int | Sequence[Job | str | int]


def render(
    job: PathLike | Mapping[str, Any],
    profile: PathLike | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    arguments: Sequence[PathLike] = (),
) -> str:
    """The script for a job, given as a file's path or as a mapping with the same keys.

    `profile` is a name or a path. `settings` are as for `--set`, like `{"gpu.mode": "shared"}`, and `arguments` are the
    words after `--`. A refused job raises `HpcgenError`; notes are `HpcgenNote` warnings.
    """
    from hpcgen.pipeline import plan_job, require_standalone
    from hpcgen.templating import write_script

    planned = plan_job(_document(job), os.fspath(profile) if profile else None, _layers(settings), _words(arguments))
    require_standalone(planned)
    _warn(planned.notes)
    return write_script(planned.plan)


def submit(
    job: PathLike | Mapping[str, Any],
    profile: PathLike | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    arguments: Sequence[PathLike] = (),
    after: Awaited | Mapping[str, Awaited] | None = None,
    force: bool = False,
) -> Job:
    """Submits a job from the current folder, as `hpcgen submit` does. The first four are as for `render`.

    `after` names the jobs that must succeed first, or maps `ok`, `failed`, `any` and `each` to jobs. It replaces the
    job's own `after`. `force` is `--force`.
    """
    from hpcgen.lifecycle.chains import Batch
    from hpcgen.lifecycle.entries import Wanted

    layers = _layers(settings)
    if after is not None:
        kinds = after if isinstance(after, Mapping) else {"ok": after}
        layers += _layers({"after": None}) + _layers({"after": {kind: _ids(jobs) for kind, jobs in kinds.items()}})
    batch = Batch([Wanted(_document(job), layers, _words(arguments), os.fspath(profile) if profile else None, force)])
    _warn(batch.notes)
    later: list[Diagnostic] = []
    [sent] = batch.submit(on_progress=later.append, on_success=lambda ids: None)
    with warnings.catch_warnings():  # the job exists, so a filter must not turn these into exceptions
        warnings.simplefilter("always", HpcgenNote)
        _warn([*later, *filter(None, [sent.remarks])])
    return Job(sent.id, batch.entries[0].plan, batch.client)


def _document(job: PathLike | Mapping[str, Any]) -> Document:
    from hpcgen.spec.documents import from_mapping, read_document

    return from_mapping(job) if isinstance(job, Mapping) else read_document(job)


def _layers(settings: Mapping[str, Any] | None) -> list[Document]:
    if not settings:
        return []
    from hpcgen.spec.documents import from_key

    return [from_key(key, value, "<settings>") for key, value in settings.items()]


def _words(arguments: Sequence[PathLike]) -> list[str]:
    if isinstance(arguments, str):
        raise refusal("`arguments` is a list of words, not one string", f"Write `[{arguments!r}]`, or use shlex.split.")
    words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in arguments]
    if any("\0" in word for word in words):
        raise refusal("an argument cannot hold a NUL character")
    return words


def _ids(jobs: Awaited) -> list[str]:
    several = [jobs] if isinstance(jobs, (Job, str, int)) else jobs
    return [job.id if isinstance(job, Job) else str(job) for job in several]


def _warn(notes: Iterable[Diagnostic | str]) -> None:
    for note in notes:
        warnings.warn(str(note), HpcgenNote, stacklevel=3)
