"""One job of a `submit`: as it is asked for, as it is planned, and as it is recorded."""

import contextlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Report, note
from hpcgen.lifecycle import submissions
from hpcgen.lifecycle.submissions import Layer, Submission
from hpcgen.model import Plan
from hpcgen.spec.documents import Document
from hpcgen.spec.ids import JobId
from hpcgen.spec.profiles import Profile
from hpcgen.spec.user_defaults import read_user_defaults


class Wanted(NamedTuple):
    """A job to submit."""

    document: Document
    settings: Sequence[Document] = ()
    arguments: Sequence[str] = ()
    profile: str | Profile | None = None
    force: bool = False
    earlier: Submission | None = None
    """The job that it repeats. Its bases and defaults count in place of today's."""
    snapshot: str | None = None
    """The one to run in, in place of a new one."""
    builds_on: Sequence[str] = ()
    """Snapshots that have results for it, besides those of the jobs in its `after`."""
    replaces: str | None = None
    overrides: Sequence[Document] = ()
    """Layers that hold for this submission alone, and are not recorded."""
    known_as: str = ""
    """The file by which others name it in `after`, if that is not its own."""


class Entry(NamedTuple):
    wanted: Wanted
    plan: Plan
    bases: Sequence[Document]
    file: Document
    settings: Sequence[Document]
    """Like the two above, as they were read, less any `base` key."""
    awaits: Sequence[tuple[str, int]] = ()
    """How it waits for which other entries."""

    @property
    def layers(self) -> list[Document]:
        return [*self.bases, self.file, *self.settings]

    @property
    def report(self) -> Report:
        origins = {key: origin for layer in self.layers for key, origin in layer.origins.items()}
        return Report(self.wanted.document.file, origins)


def record(entry: Entry, plan: Plan, id: JobId, submitted: float) -> Diagnostic | None:
    """The job exists, so a failure to record it is only a note."""
    wanted, elements, farm, sweep = entry.wanted, plan.elements, plan.farm, plan.job.sweep
    defaults = wanted.earlier.defaults if wanted.earlier else (read := read_user_defaults()) and Layer.of(read)
    is_built_in = plan.profile.files[0] in plan.profile.built_in
    submission = Submission(
        job=id.job,
        cluster=id.cluster,
        number=plan.scheduler.in_file_names(id.job),
        scheduler=plan.scheduler.name,
        name=plan.name,
        submitted=submitted,
        replaces=wanted.replaces,
        profile=plan.profile.name if is_built_in else os.path.abspath(plan.profile.files[0]),
        defaults=defaults,
        bases=list(map(Layer.of, entry.bases)),
        file=Layer.of(entry.file),
        settings=list(map(Layer.of, entry.settings)),
        arguments=list(wanted.arguments),
        force=wanted.force,
        snapshot=plan.snapshot.folder if plan.snapshot else None,
        after={kind: list(map(str, jobs)) for kind, jobs in plan.job.after if jobs},
        indices=elements.spell() if elements else None,
        numbers=plan.scheduler.numbered(plan).spell() if plan.array else None,
        at_once=elements.at_once if elements else None,
        lowest=plan.array.origin if plan.array else None,
        axes=[(axis.name, list(axis.values), axis.stride) for axis in sweep.axes]
        if sweep and plan.job.pack == 1
        else [],
        member_logs=[log for log in (farm.output, farm.error) if log] if farm else [],
        rank_log=plan.rank_log,
    )
    with contextlib.suppress(HpcgenError, OSError):
        submissions.save(submission)
        return None
    return note(f"no record of job {id} could be written under {submissions.FOLDER}/, so `resubmit` will not know it")
