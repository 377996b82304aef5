"""Fetching what the test job found, once it has ended."""

import time

from hpcgen.admin.selftest.findings import Findings, read_findings
from hpcgen.errors import refusal
from hpcgen.lifecycle.logs import read_log
from hpcgen.lifecycle.watching import pauses
from hpcgen.schedulers.client import Client, Record

# A shared file system may show a log only some time after the job has ended.
LOG_SECONDS = 60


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
