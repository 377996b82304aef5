"""What the test job printed, once it has ended."""

import contextlib
import re
import time
from typing import Annotated, NamedTuple

from pydantic import BaseModel, BeforeValidator, Field

from hpcgen.errors import refusal
from hpcgen.lifecycle.logs import read_log
from hpcgen.lifecycle.watching import pauses
from hpcgen.schedulers.client import Client, Record
from hpcgen.units import parse_ids

Fields = dict[str, str]

_ROUTINE = re.compile(r"rank \d+ of \d+: GPU|running unbound")
# A shared file system may show a log only some time after the job has ended.
LOG_SECONDS = 60
_Ids = Annotated[frozenset[int], BeforeValidator(parse_ids)]
_Number = Annotated[int | None, BeforeValidator(lambda text: text or None)]


class Rank(BaseModel, defer_build=True):
    rank: int
    host: str
    node: str
    """The scheduler's name for the host, which some launchers leave at that of the first."""
    gpu: str
    """Its entry in the GPU list."""
    number: _Number
    minor: _Number
    """The N of /dev/nvidiaN, which need not be nvidia-smi's number."""
    bus: str
    in_sight: int
    """How many GPUs the driver lists for this rank."""
    under_mps: Annotated[bool, BeforeValidator(bool), Field(alias="mps")]
    cpus: _Ids
    near: _Ids
    """The CPUs next to its GPU; none if the kernel does not say."""
    online: int
    env: str
    setup: str
    folder: str
    given: str = ""
    """The job's GPU list, where its host keeps a record of that."""


class Findings(NamedTuple):
    ranks: list[Rank]
    allocation: dict[str, frozenset[int]]
    """By host, the job's GPUs in the scheduler's own record."""
    worlds: list[Fields]
    steps: dict[str, Fields]
    """The batch script's own findings, by kind."""
    complaints: dict[str, list[str]]
    """The other lines of the log, by the last step before them."""


def findings_of(client: Client, record: Record) -> Findings:
    deadline = time.monotonic() + LOG_SECONDS * (record.state == "done")
    for pause in pauses():
        log = read_log(client, record)
        if "end" in (findings := _read(log, client)).steps or time.monotonic() > deadline:
            break
        time.sleep(pause)
    if not log:
        remedy = "Run selftest in a folder that the compute nodes can write to."
        if record.state == "cancelled":
            remedy = ""
        raise refusal(f"job {record.id} has ended ({record.reason or record.state}) and left no log here", remedy)
    return findings


def _read(log: str, client: Client) -> Findings:
    findings = Findings([], {}, [], {}, {})
    step = ""
    if client.report_marks:  # the report comes first, and may quote the script
        log = log.rpartition(client.report_marks[1])[2]
    for line in log.split("\n"):
        # A launcher may put a label before each line.
        if not (found := re.search(r"SELFTEST\t(\w+)(.*)", line)):
            if re.search(r"\w", line) and not _ROUTINE.search(line) and not client.chatter.search(line):
                findings.complaints.setdefault(step, []).append(line.strip())
            continue
        fields = dict(re.findall(r"\t(\w+)=([^\t]*)", found[2]))
        with contextlib.suppress(KeyError, ValueError):  # a line that was cut short counts as missing
            if found[1] == "rank":
                findings.ranks.append(Rank.model_validate(fields))
            elif found[1] == "allocation":
                findings.allocation[fields["host"]] = frozenset(parse_ids(fields["gpus"]))
            elif found[1] == "world":
                findings.worlds.append(fields)
            else:
                step = found[1]
                findings.steps[step] = fields
    findings.ranks.sort(key=lambda rank: rank.rank)
    return findings
