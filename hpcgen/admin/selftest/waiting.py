"""Following the test job to its end, and fetching what it found."""

from __future__ import annotations

import time
from collections.abc import Iterator

from hpcgen.admin.selftest.findings import Findings, read_findings
from hpcgen.errors import refusal
from hpcgen.lifecycle import read_log
from hpcgen.lifecycle.watching import Poller, pauses
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.ids import JobId

# A shared file system may show a log only some time after the job has ended.
LOG_SECONDS = 60


def watch(client: Client, job: JobId) -> Iterator[Record]:
    """The job's record each time that the scheduler is asked. The last one has ended."""
    poller, last = Poller(client), Record(str(job), "", "pending")
    for pause in pauses():
        time.sleep(pause)
        if (records := poller.poll([job]).get(job)) is not None:
            latest = records[0] if records else last._replace(state="done")
            last = latest._replace(output=latest.output or last.output)
            yield last
            if last.ended:
                return


def findings_of(client: Client, record: Record) -> Findings:
    deadline = time.monotonic() + LOG_SECONDS * (record.state == "done")
    for pause in pauses():
        log = read_log(client, record)
        if "end" in (findings := read_findings(log, client)).steps or time.monotonic() > deadline:
            break
        time.sleep(pause)
    if not log:
        remedy = "Run selftest in a folder that the compute nodes can write to."
        if record.state == "cancelled":
            remedy = ""
        raise refusal(f"job {record.id} has ended ({record.reason or record.state}) and left no log here", remedy)
    return findings
