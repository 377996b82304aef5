"""Submitting a recorded job again, with the jobs that never started for want of it."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, note, refusal
from hpcgen.lifecycle import snapshots, submissions, watching
from hpcgen.lifecycle.entries import Wanted
from hpcgen.lifecycle.journals import read_runs
from hpcgen.lifecycle.recalling import Recalling
from hpcgen.lifecycle.submissions import Submission
from hpcgen.model import Scheduler
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.documents import Document, from_mapping
from hpcgen.spec.ids import JobId
from hpcgen.units import format_ids


class Standing(NamedTuple):
    records: Sequence[Record]
    missing: frozenset[int | None]
    """The indices that have not succeeded; None for a job that has none."""

    @property
    def is_live(self) -> bool:
        return not watching.all_ended(self.records)

    @property
    def is_running(self) -> bool:
        return any(record.state in ("running", "suspended") and record.hosts for record in self.records)


class Resubmission:
    """`jobs` are to be submitted, once `doomed` have been cancelled: those wait for what will never be."""

    def __init__(
        self,
        scheduler: Scheduler,
        client: Client,
        settings_for: Callable[[str, bool], Sequence[Document]],
        profile: str | None,
        *,
        force: bool,
        new_snapshot: bool,
    ) -> None:
        self._scheduler, self._client = scheduler, Recalling(scheduler, client, members=True)
        self._settings_for, self._profile, self._force = settings_for, profile, force
        self._new_snapshot = new_snapshot
        self.notes: list[Diagnostic] = []
        found = (each for each in submissions.newest_first(self.notes.extend) if each.scheduler == scheduler.name)
        self._all = sorted(found, key=lambda each: each.submitted)
        self._latest = {each.work: each for each in self._all}
        self._work_by_number = {(each.number, each.cluster): each.work for each in self._all}
        self._taken: set[str] = set()
        self.jobs: list[Wanted] = []
        self.doomed: list[JobId] = []

    def add(self, named: Submission, *, only_failed: bool) -> None:
        latest = self._latest[named.work]
        standing = self._standing(latest)
        if only_failed and latest.id != named.id:
            self.notes.append(note(f"job {latest.id} has been submitted in the place of {named.id}, and so counts"))
        if only_failed and standing.is_live:
            raise refusal(f"job {latest.id} has not ended", "Wait for it, or cancel it first.")
        if only_failed and not standing.missing:
            self.notes.append(note(f"nothing of job {latest.id} has failed, so nothing is submitted"))
            return
        if only_failed and not latest.indices and any(record.element for record in standing.records):
            raise refusal(
                "a raw directive has made this array, so its elements cannot be picked", "Leave out --failed."
            )
        source, mends = latest if only_failed else named, bool(standing.missing) and not standing.is_live
        indices = standing.missing if only_failed else frozenset(source.index_by_number.values())
        after, obstacle = self._dependencies(source, indices)
        if obstacle:
            remedy = f"`hpcgen resubmit {obstacle} --failed` submits both. To run this one regardless, use --force."
            raise refusal(f"job {source.id} needs job {obstacle}, which has not succeeded", remedy)
        self._take(source, indices, after, replaces=mends, is_named=True)
        for follower in self._latest_in_order() if mends else ():
            self._add_follower(follower, source.work)

    def _latest_in_order(self) -> list[Submission]:
        """By their first submission, which came after those of the jobs that they wait for."""
        return [self._latest[work] for work in dict.fromkeys(each.work for each in self._all)]

    def _add_follower(self, job: Submission, root: str) -> None:
        links = {(kind, self._work_of(id)) for kind, ids in job.after.items() for id in ids}
        links = {link for link in links if link[1] in self._taken}
        if not links or job.work in self._taken:
            return
        standing, runs = self._standing(job), read_runs(job)
        has_started = bool(runs) if job.is_farm else standing.missing <= runs.keys()
        is_released = standing.is_live and links <= {("any", root), ("failed", root)}
        if has_started or is_released or not standing.missing:
            return
        if standing.is_running:
            raise refusal(f"job {job.id} has lost some elements, but still runs others", "Wait until it has ended.")
        after, obstacle = self._dependencies(job, standing.missing)
        if obstacle:
            remedy = f"`hpcgen resubmit {obstacle} --failed` takes it along."
            self.notes.append(note(f"job {job.id} is left out, since it also needs job {obstacle}", remedy))
            return
        if standing.is_live:
            self.doomed.append(job.id)
        self._take(job, standing.missing, after, replaces=True, is_named=False)

    def _work_of(self, id: str) -> str:
        job = JobId.parse(id, self._scheduler)
        return self._work_by_number.get((self._scheduler.in_file_names(job.job), job.cluster), id)

    def _dependencies(self, job: Submission, indices: frozenset[int | None]) -> tuple[dict[str, list[str]], str | None]:
        """What it must still wait for, and any job that it needs and that has failed."""
        after: dict[str, list[str]] = {}
        for kind, id in ((kind, id) for kind, ids in job.after.items() for id in ids):
            if (work := self._work_of(id)) in self._taken:
                after.setdefault(kind, []).append(_as_file(work))
                continue
            other = self._latest.get(work)
            standing = self._standing(other) if other else self._standing_of_stranger(id, job)
            lacking = standing.missing & indices if kind == "each" and other else standing.missing
            if standing.is_live:
                after.setdefault(kind, []).append(str(other.id) if other else id)
            elif kind in ("ok", "each") and lacking and not self._force:
                return {}, str(other.id) if other else id
        return after, None

    def _standing(self, job: Submission) -> Standing:
        records = watching.look_up(self._client, [job.id])[job.id]
        everything = frozenset[int | None](job.index_by_number.values() or [None])
        whole = [record for record in records if not record.element]
        if records and all(record.state == "done" for record in whole or records):
            return Standing(records, frozenset())
        done = {job.index_by_number.get(n, -1) for each in records if each.state == "done" for n in each.indices}
        # A farm that fails after all of its members have succeeded has failed in its node_cleanup.
        return Standing(records, (everything - done) or everything)

    def _standing_of_stranger(self, id: str, follower: Submission) -> Standing:
        """A job that has no record here. If the scheduler has forgotten it, its follower's start shows its success."""
        job = JobId.parse(id, self._scheduler)
        records = watching.look_up(self._client, [job])[job]
        has_succeeded = not watching.exit_status(records) if records else read_runs(follower)
        return Standing(records, frozenset([] if has_succeeded else [None]))

    def _snapshots_with_results(self, job: Submission) -> list[str]:
        """Its own, and those in which the jobs that it needs have been mended since."""
        needed = (self._latest.get(self._work_of(id)) for ids in job.after.values() for id in ids)
        own = snapshots.with_awaited(job.snapshot) if job.snapshot else []
        return [*own, *(other.snapshot for other in needed if other and other.snapshot)]

    def _take(
        self,
        job: Submission,
        indices: frozenset[int | None],
        after: dict[str, list[str]],
        *,
        replaces: bool,
        is_named: bool,
    ) -> None:
        overrides = [from_mapping({"after": None}), from_mapping({"after": after or None})]
        if job.indices:
            picked = [index for index in job.index_by_number.values() if index in indices]
            spelt = job.indices if len(picked) == len(job.index_by_number) else format_ids(picked)
            overrides.append(from_mapping({"array": f"{spelt}%{job.at_once}" if job.at_once else spelt}))
        own = self._settings_for(job.file.file, is_named)
        overrides = [*overrides, *(layer for layer in own if "after" in layer.data)]
        settings = [*(layer.document() for layer in job.settings), *own]
        profile = self._profile or (None if any("profile" in layer.data for layer in own) else job.profile)
        snapshot = None if self._new_snapshot else job.snapshot
        if is_named and snapshot and not any("snapshot" in layer.data for layer in own):
            remedy = "With --new-snapshot, today's runs."
            self.notes.append(note(f"this runs the code as it was copied for job {job.id}", remedy))
        self._taken.add(job.work)
        self.jobs.append(
            Wanted(
                job.file.document(),
                settings,
                job.arguments,
                profile,
                job.force or self._force,
                earlier=job,
                snapshot=snapshot,
                builds_on=self._snapshots_with_results(job),
                replaces=job.work if replaces else None,
                overrides=overrides,
                known_as=_as_file(job.work),
            )
        )


def _as_file(work: str) -> str:
    """A name by which one of these jobs waits for another."""
    return os.path.join(os.sep, f"{work}.yaml")
