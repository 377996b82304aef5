"""Asking after jobs, waiting for them and cancelling them."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from hpcgen.errors import HpcgenError, refusal
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.ids import JobId

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 30
# A controller that restarts must not end a wait of days.
PATIENCE = 600
TIMED_OUT = 124  # as from `hpcgen run`


def pauses() -> Iterator[float]:
    """Seconds between questions: short jobs are noticed soon, and long ones cost the scheduler little."""
    pause = FIRST_PAUSE
    while True:
        yield pause
        pause = min(pause * 1.3, LONGEST_PAUSE)


def look_up(client: Client, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    """Each job's records, from the scheduler or else from accounting. A job that neither knows has none."""
    current = by_job(client.records(jobs), jobs)
    return {job: in_order(current[job] or client.history(job)) for job in jobs}


def by_job(records: Iterable[Record], jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    named: defaultdict[str, list[Record]] = defaultdict(list)
    for record in records:
        # The schedulers answer only for the elements that were asked for, but some several to a record.
        for name in {record.job, f"{record.job}_[" if record.element[:1] == "[" else record.id}:
            named[name].append(record)
    return {job: named[str(job)] + (named[str(job._replace(element="["))] if job.element else []) for job in jobs}


def in_order(records: Iterable[Record]) -> list[Record]:
    """Ids are opaque. With the shorter first, those that count up come in the order of submission."""

    def place(record: Record) -> tuple[int, str, list[int]]:
        return len(record.job), record.job, list(map(int, re.findall(r"\d+", record.element)))

    return sorted(set(records), key=place)


def known(client: Client, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    """As `look_up`, but a job without records is an error."""
    found = look_up(client, jobs)
    if unknown := [str(job) for job, records in found.items() if not records]:
        remedy = "The id is wrong, or the job has ended and been forgotten; `hpcgen logs` may still find its log."
        raise refusal(f"the scheduler knows no job {', '.join(unknown)}", remedy)
    return found


class Poller:
    """Asks again and again, and bears with a scheduler that stops answering for a while."""

    def __init__(self, client: Client, on_trouble: Callable[[HpcgenError], object] = lambda error: None) -> None:
        self._client, self._on_trouble = client, on_trouble
        self._failing_since: float | None = None

    def poll(self, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
        """As `look_up`; empty if there was no answer."""
        try:
            found = look_up(self._client, jobs)
        except HpcgenError as error:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                self._on_trouble(error)
            elif time.monotonic() - self._failing_since > PATIENCE:
                raise
            return {}
        self._failing_since = None
        return found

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
    # The scheduler forgets the first jobs and elements while the last still run.
    seen: dict[JobId, dict[str, Record]] = {job: {} for job in jobs}
    unfinished = dict.fromkeys(jobs)
    for pause in pauses():
        time.sleep(pause)
        for job, records in poller.poll([*unfinished]).items():
            if not records:
                raise refusal(f"job {job} has ended, but the scheduler has forgotten how", "See its log.")
            ended = (record for record in seen[job].values() if record.ended)
            seen[job] = {record.id: record for record in (*ended, *records)}
            if all(record.ended for record in records):
                del unfinished[job]
        if not unfinished:
            break
    return {job: in_order(records.values()) for job, records in seen.items()}


def exit_status(records: Iterable[Record]) -> int:
    """That of the first record that is not a success. A scheduler can give a job that it has killed the status 0."""
    for record in records:
        if record.state != "done":
            return TIMED_OUT if record.state == "timeout" else record.status or 1
    return 0


def cancel(client: Client, jobs: Sequence[JobId]) -> list[JobId]:
    """Returns the jobs that had already ended. If one is unknown, none is cancelled."""
    found = known(client, jobs)
    if live := [job for job, records in found.items() if not all(record.ended for record in records)]:
        client.cancel(live)
    return [job for job in found if job not in live]
