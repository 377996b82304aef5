"""Asking after jobs, waiting for them and cancelling them."""

import contextlib
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from hpcgen.errors import HpcgenError, refusal
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.ids import JobId
from hpcgen.units import format_ids

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30
# A controller that restarts must not end a wait of days.
PATIENCE = 600
# A busy scheduler leaves a job out of an answer now and then. So many in a row take from 20 s to 5 minutes.
MISSES = 10
TIMED_OUT = 124  # as from `hpcgen run`


def pauses() -> Iterator[float]:
    """Seconds between questions: short jobs are noticed soon, and long ones cost the scheduler little."""
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 1.3, LONGEST_PAUSE)


def in_queue(client: Client, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    """Each job's records at the scheduler itself, which is asked twice for a job that it leaves out."""
    found = _by_job(client.records(jobs), jobs)
    if missing := [job for job in jobs if not found[job]]:
        time.sleep(FIRST_PAUSE)
        found |= _by_job(client.records(missing), missing)
    return found


def _by_job(records: Iterable[Record], jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    named: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        for name in {record.job, *record.aliases}:
            named[name].append(record)
    return {job: _among(job, named[str(job.whole)]) for job in jobs}


def _among(job: JobId, records: Iterable[Record]) -> list[Record]:
    return [record for record in records if not job.element or job.includes(record.indices)]


def accounted(client: Client, job: JobId) -> list[Record]:
    return in_order(_among(job, client.history(job)))


def look_up(client: Client, jobs: Sequence[JobId], *, thorough: bool = True) -> dict[JobId, list[Record]]:
    """Each job's records, from the scheduler or else from accounting. A job that neither knows has none.

    Unless `thorough`, an array that has not ended may lack the elements that have, and no job has its peak.
    """
    found = {}
    for job, records in in_queue(client, jobs).items():
        is_array = not job.element.isdigit() and any(record.element for record in records)
        if records and client.forgets_elements and (thorough or (is_array and all_ended(records))):
            with contextlib.suppress(HpcgenError):  # the scheduler's answer is worth having alone
                earlier = accounted(client, job)
                peaks = {record.id: record.peak_memory for record in earlier}
                records = [each._replace(peak_memory=each.peak_memory or peaks.get(each.id)) for each in records]
                # Accounting lags, and for a moment may have an element without its index.
                records += _left_out((each for each in earlier if is_array and each.ended and each.element), records)
        found[job] = in_order(records) or accounted(client, job)
    return found


def all_ended(records: Iterable[Record]) -> bool:
    return all(record.ended for record in records)


def _left_out(earlier: Iterable[Record], later: Sequence[Record]) -> list[Record]:
    """The earlier records of a job that no later one follows on from."""
    ids, indices = {record.id for record in later}, {index for record in later for index in record.indices}
    return [record for record in earlier if record.id not in ids and indices.isdisjoint(record.indices)]


def in_order(records: Iterable[Record]) -> list[Record]:
    """Ids are opaque. With the shorter first, those that count up come in the order of submission."""

    def place(record: Record) -> tuple[int, str, list[int]]:
        return len(record.job), record.job, list(map(int, re.findall(r"\d+", record.element)))

    return sorted(set(records), key=place)


def known(client: Client, jobs: Sequence[JobId], *, thorough: bool = True) -> dict[JobId, list[Record]]:
    """As `look_up`, but a job without records is an error."""
    found = look_up(client, jobs, thorough=thorough)
    if unknown := [str(job) for job, records in found.items() if not records]:
        parts = [job.whole for job, records in found.items() if job.element and not records]
        for job, records in in_queue(client, parts).items() if parts else ():
            if records and not any(record.element for record in records):
                remedy = "To the scheduler a farm is one job, so its members can be cancelled only together."
                raise refusal(f"job {job} is no array", remedy)
        remedy = "The id is wrong, or the job has ended and been forgotten; `hpcgen logs` may still find its log."
        raise refusal(f"the scheduler knows no job {', '.join(unknown)}", remedy)
    return found


class Poller:
    """Asks again and again, and bears with a scheduler that stops answering, or leaves a job out, for a while."""

    def __init__(self, client: Client, on_trouble: Callable[[HpcgenError], object] = lambda error: None) -> None:
        self._client, self._on_trouble = client, on_trouble
        self._failing_since: float | None = None
        self._seen: dict[JobId, list[Record]] = {}
        self._misses: Counter[JobId] = Counter()

    def poll(self, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
        """As `look_up`, but without the jobs for which there was no answer to believe."""
        try:
            found = look_up(self._client, jobs, thorough=False)
        except HpcgenError as error:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                self._on_trouble(error)
            elif time.monotonic() - self._failing_since > PATIENCE:
                raise
            return {}
        self._failing_since = None
        believed = {job: self._weigh(job, records) for job, records in found.items()}
        return {job: records for job, records in believed.items() if records is not None}

    def _weigh(self, job: JobId, records: list[Record]) -> list[Record] | None:
        """The records with those that ended earlier; None while it is in doubt that the job has ended."""
        lost = _left_out(self._seen.get(job, ()), records)
        self._seen[job] = records + lost
        is_doubtful = not records or not all_ended(lost) or any(record.may_return for record in records)
        self._misses[job] = self._misses[job] + 1 if is_doubtful and all_ended(records) else 0
        if 0 < self._misses[job] < MISSES:
            return None
        # The scheduler forgets the first elements while the last still run.
        return records and in_order(records + [record for record in lost if record.ended])

    def renew(self, job: JobId, record: Record) -> Record:
        """The latest record of one job or element. One that has been forgotten has ended, and its logs stay."""
        if (records := self.poll([job]).get(job)) is None:
            return record
        latest = records[0] if records else record._replace(state="done")
        return latest if latest.output else latest._replace(output=record.output, error=record.error)


def watch(poller: Poller, job: JobId, record: Record) -> Iterator[Record]:
    """The record of one job or element after each pause, up to the one in which it has ended."""
    pause = pauses()
    while not record.ended:
        time.sleep(next(pause))
        yield (record := poller.renew(job, record))


def wait(poller: Poller, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    """The jobs' records once all have ended."""
    ended: dict[JobId, list[Record]] = {}
    for pause in pauses():
        time.sleep(pause)
        for job, records in poller.poll([job for job in jobs if job not in ended]).items():
            if not records:
                raise refusal(f"job {job} seems to have ended, but the scheduler has forgotten how", "See its log.")
            if all_ended(records):
                ended[job] = records
        if ended.keys() >= set(jobs):
            break
    return {job: ended[job] for job in jobs}


def exit_status(records: Iterable[Record]) -> int:
    """That of the first record that is not a success. A scheduler can give a job that it has killed the status 0."""
    for record in records:
        if record.state != "done":
            return TIMED_OUT if record.state == "timeout" else record.status or 1
    return 0


def cancel(client: Client, jobs: Sequence[JobId]) -> list[JobId]:
    """Returns the jobs that had already ended. If one is unknown, none is cancelled."""
    found = known(client, jobs, thorough=False)
    if live := [job for job, records in found.items() if not all_ended(records)]:
        client.cancel([_narrowed(job, found[job]) for job in live])
    return [job for job in found if job not in live]


def _narrowed(job: JobId, records: Iterable[Record]) -> JobId:
    """A range as the elements that are left of it. Not every scheduler takes a step, or an index that it lacks."""
    if not job.is_range:
        return job
    left = {index for record in records if not record.ended for index in record.indices if job.includes([index])}
    return job._replace(element=f"[{format_ids(left)}]")
