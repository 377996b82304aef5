"""A scheduler's answers, completed by what `submit` and the job itself have written down."""

import os
import string
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hpcgen.errors import HpcgenError
from hpcgen.lifecycle.journals import Run, read_runs
from hpcgen.lifecycle.submissions import OnDamage, Submission, as_notes, find
from hpcgen.model import Scheduler
from hpcgen.schedulers.client import Client, Record, State
from hpcgen.spec.ids import JobId
from hpcgen.units import format_ids

_ENDED: Mapping[str, State] = {"done": "done", "failed": "failed", "killed": "cancelled"}


class Recalling(Client):
    """It lists a farm's members where they are named, or with `members` always. With `rank`, logs are that rank's."""

    forgets_elements = True

    def __init__(
        self,
        scheduler: Scheduler,
        client: Client,
        *,
        members: bool = False,
        rank: int | None = None,
        on_damage: OnDamage = lambda notes: None,
    ) -> None:
        self._on_damage, self._damaged = on_damage, set[str]()
        self._scheduler, self._client, self._members, self._rank = scheduler, client, members, rank
        self._in_queue: set[str] = set()
        self._known: dict[str, tuple[Submission, str] | None] = {}
        self.report_marks, self.default_logs = client.report_marks, client.default_logs
        self.unescaped = client.unescaped  # type: ignore[method-assign]

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        found = self._client.records([self._as_scheduled(job) for job in jobs])
        self._in_queue = {name for record in found for name in (record.job, *record.aliases)}
        return self._completed(found, with_members=any(job.element for job in jobs))

    def history(self, job: JobId) -> list[Record]:
        asks = self._client.forgets_elements or str(job.whole) not in self._in_queue
        found = self._client.history(self._as_scheduled(job)) if asks else []
        if known := self._submission(str(job.whole), found):
            named, noted = self._client.with_element(job), _from_journal(*known, found, alias=str(job.whole))
            found = [*found, *(each for each in noted if not named.element or named.includes(each.indices))]
        return self._completed(found, with_members=bool(job.element))

    def cancel(self, jobs: Sequence[JobId]) -> None:
        self._client.cancel(jobs)

    def held_back(self, record: Record) -> tuple[str, str]:
        known = self._submission(record.job, [record])
        is_member = known and known[0].is_farm and record.element
        return ("", "") if is_member or self._rank is not None else self._client.held_back(record)

    def _as_scheduled(self, job: JobId) -> JobId:
        known = self._submission(str(job.whole), []) if job.element else None
        return job.whole if known and known[0].is_farm else job

    def _submission(self, job: str, records: Sequence[Record]) -> tuple[Submission, str] | None:
        if not self._known.get(job) and job not in self._damaged:
            cluster, _, number = job.rpartition(":")
            folders = dict.fromkeys([*(record.folder for record in records[:1] if record.folder), os.getcwd()])
            try:
                self._known[job] = find(self._scheduler, JobId(number, cluster=cluster or None), list(folders))
            except HpcgenError as error:  # the scheduler's answer is worth having alone
                self._damaged.add(job)
                self._on_damage(as_notes(error))
        return self._known.get(job)

    def _completed(self, records: Iterable[Record], *, with_members: bool) -> list[Record]:
        by_job: dict[str, list[Record]] = {}
        for record in records:
            by_job.setdefault(record.job, []).append(record)
        completed = []
        for job, own in by_job.items():
            if not (known := self._submission(job, own)):
                completed += [self._unrecorded(record) for record in own]
                continue
            submission, folder = known
            runs = read_runs(submission, folder)
            own = [_with_details(record, submission, runs) for record in own]
            if submission.is_farm and (with_members or self._members):
                own += _members(own[-1], submission, folder)
            completed += own if self._rank is None else [self._of_rank(record, *known) for record in own]
        return completed

    def _unrecorded(self, record: Record) -> Record:
        if self._client.keeps_indices and record.element.isdigit():
            record = record._replace(own_index=int(record.element))
        if self._rank is None or not record.output:
            return record
        return record._replace(output=f".rank{self._rank}".join(os.path.splitext(record.output)), error=None)

    def _of_rank(self, record: Record, submission: Submission, folder: str) -> Record:
        if not submission.rank_log:
            return self._unrecorded(record)
        path = _path(submission.rank_log, submission, folder, record.own_index, HPCGEN_RANK=str(self._rank))
        return record._replace(output=path, error=None)


def _path(pattern: str, submission: Submission, folder: str, index: int | None, **more: str) -> str:
    names = {"HPCGEN_JOB_ID": submission.number, "HPCGEN_INDEX": str(index), "HPCGEN_SUBMIT_DIR": folder} | more
    return os.path.join(folder, string.Template(pattern).safe_substitute(names))


def _with_details(record: Record, submission: Submission, runs: Mapping[int | None, Run]) -> Record:
    index = submission.index_by_number.get(int(record.element)) if record.element.isdigit() else None
    if index is not None and submission.axes:
        record = record._replace(values=tuple(submission.sweep.combination(index).items()))
    if not (run := runs.get(index)) or record.state == "pending":
        return record._replace(own_index=index, restarts=record.restarts if not run else run.restarts + 1)
    if record.state == "cancelled" and not record.hosts and run.state in _ENDED:
        record = _as_noted(record, run)  # PBS forgets an element that had ended when its array was deleted
    ended = run.ended or (None if record.ended else int(time.time()))
    elapsed = record.elapsed if record.elapsed is not None else ended and max(0, ended - run.started)
    return record._replace(own_index=index, started=run.started, elapsed=elapsed, restarts=run.restarts)


def _as_noted(record: Record, run: Run) -> Record:
    if run.state not in _ENDED:
        return record._replace(state="failed", reason="the scheduler has forgotten it, and it left no word of its end")
    return record._replace(state=_ENDED[run.state], status=run.status, hosts=run.host, reason="", may_return=False)


def _from_journal(submission: Submission, folder: str, known: Sequence[Record], alias: str) -> Iterator[Record]:
    """What neither the scheduler nor its accounting lists. Without a last line, it may only have been left out."""
    runs = read_runs(submission, folder)
    blank = Record(str(submission.id), submission.name, "cancelled", folder=folder, aliases=(alias,), may_return=True)
    blank = blank._replace(reason="the scheduler has forgotten it, and it never started")
    if not submission.numbers:
        # A raw directive may have made it an array, of which the record knows nothing.
        if not known and runs.keys() <= {None}:
            yield _as_noted(blank, runs[None]) if runs else blank
        return
    if any(not record.element for record in known):
        return
    listed = {number for record in known for number in record.indices}
    missing = {number: runs.get(index) for number, index in submission.index_by_number.items() if number not in listed}
    yield from (_as_noted(blank._replace(id=f"{blank.id}_{number}"), run) for number, run in missing.items() if run)
    if unstarted := [number for number, run in missing.items() if not run]:
        yield blank._replace(id=f"{blank.id}_{_element(unstarted)}")


def _element(numbers: Sequence[int]) -> str:
    return f"[{format_ids(numbers)}]" if numbers[1:] else str(numbers[0])


def _members(farm: Record, submission: Submission, folder: str) -> Iterator[Record]:
    runs = read_runs(submission, folder, of="farm")
    blank = Record("", farm.name, "cancelled" if farm.ended else "pending", queue=farm.queue, aliases=farm.aliases)
    if waiting := [index for index in submission.index_by_number if index not in runs]:
        yield _with_details(blank._replace(id=f"{farm.id}_{_element(waiting)}"), submission, {})
    for index, run in runs.items():
        logs = [_path(pattern, submission, folder, index) for pattern in submission.member_logs]
        member = blank._replace(
            id=f"{farm.id}_{index}", hosts=run.host, output=logs[0], error=next(iter(logs[1:]), None)
        )
        if run.state in ("done", "failed"):
            member = member._replace(state=_ENDED[run.state], status=run.status)
        elif farm.state == "timeout" or (run.state == "started" and farm.state == "running"):
            member = member._replace(state=farm.state)
        yield _with_details(member, submission, runs)
