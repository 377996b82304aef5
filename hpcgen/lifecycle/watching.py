"""Asking after jobs, waiting for them and cancelling them."""

from __future__ import annotations

import math
import re
import time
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
    current = in_order(client.records(jobs))
    return {job: [found for found in current if found.belongs_to(job)] or in_order(client.history(job)) for job in jobs}


def in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(set(records), key=lambda record: list(map(int, re.findall(r"\d+", record.id))))


def known(client: Client, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
    """As `look_up`, but a job without records is an error."""
    found = look_up(client, jobs)
    if unknown := [str(job) for job, records in found.items() if not records]:
        remedy = "The id is wrong, or the job has ended and been forgotten; `hpcgen logs` may still find its log."
        raise refusal(f"the scheduler knows no job {', '.join(unknown)}", remedy)
    return found


class Poller:
    """Asks again and again, and bears with a scheduler that stops answering for a while."""

    def __init__(self, client: Client, on_trouble: Callable[[HpcgenError], object] | None = None) -> None:
        self._client, self._on_trouble = client, on_trouble
        self._failing_since: float | None = None

    def poll(self, jobs: Sequence[JobId]) -> dict[JobId, list[Record]]:
        """As `look_up`; empty if there was no answer."""
        try:
            found = look_up(self._client, jobs)
        except HpcgenError as error:
            if self._failing_since is None:
                self._failing_since = time.monotonic()
                if self._on_trouble:
                    self._on_trouble(error)
            elif time.monotonic() - self._failing_since > PATIENCE:
                raise
            return {}
        self._failing_since = None
        return found


def wait(client: Client, job: JobId, timeout: float = math.inf) -> list[Record]:
    """The job's records once all have ended, or as they stand after `timeout` seconds."""
    return wait_for_all(Poller(client), [job], timeout)[job]


def wait_for_all(poller: Poller, jobs: Sequence[JobId], timeout: float = math.inf) -> dict[JobId, list[Record]]:
    # The scheduler forgets the first jobs and elements while the last still run.
    seen: dict[JobId, dict[str, Record]] = {job: {} for job in jobs}
    unfinished, deadline = list(jobs), time.monotonic() + timeout
    for pause in pauses():
        time.sleep(max(0, min(pause, deadline - time.monotonic())))
        for job, records in poller.poll(unfinished).items():
            if not records:
                raise refusal(f"job {job} has ended, but the scheduler has forgotten how", "See its log.")
            ended = (record for record in seen[job].values() if record.ended)
            seen[job] = {record.id: record for record in (*ended, *records)}
            if all(record.ended for record in records):
                unfinished.remove(job)
        if not unfinished or time.monotonic() >= deadline:
            break
    return {job: in_order(records.values()) for job, records in seen.items()}


def exit_status(records: Iterable[Record]) -> int:
    """That of the first record that is not a success. Slurm can give a job that it has killed the status 0."""
    for record in records:
        if record.state != "done":
            return TIMED_OUT if record.state == "timeout" else record.status or 1
    return 0


def cancel(client: Client, jobs: Sequence[JobId]) -> list[JobId]:
    """Returns the jobs that had already ended. If one is unknown, none is cancelled."""
    found = known(client, jobs)
    over = [job for job, records in found.items() if all(record.ended for record in records)]
    if live := [job for job in found if job not in over]:
        client.cancel(live)
    return over
