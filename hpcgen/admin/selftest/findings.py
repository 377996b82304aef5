"""What the test job printed."""

import contextlib
import re
from typing import NamedTuple

from hpcgen.schedulers.client import Client
from hpcgen.units import parse_ids

Fields = dict[str, str]

_ROUTINE = re.compile(r"rank \d+ of \d+: GPU|running unbound")


class Rank(NamedTuple):
    rank: int
    host: str
    node: str
    """The scheduler's name for the host, which some launchers leave at that of the first."""
    gpu: str
    """Its entry in the GPU list."""
    number: int | None
    bus: str
    in_sight: int
    """How many GPUs the driver lists for this rank."""
    under_mps: bool
    cpus: frozenset[int]
    near: frozenset[int]
    """The CPUs next to its GPU; none if the kernel does not say."""
    online: int
    env: str
    setup: str
    folder: str


class Findings(NamedTuple):
    ranks: list[Rank]
    allocation: dict[str, frozenset[int]]
    """By host, the job's GPUs in the scheduler's own record."""
    worlds: list[Fields]
    steps: dict[str, Fields]
    """The batch script's own findings, by kind."""
    complaints: dict[str, list[str]]
    """The other lines of the log, by the last step before them."""


def read_findings(log: str, client: Client) -> Findings:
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
                findings.ranks.append(_rank(fields))
            elif found[1] == "allocation":
                findings.allocation[fields["host"]] = frozenset(parse_ids(fields["gpus"]))
            elif found[1] == "world":
                findings.worlds.append(fields)
            else:
                step = found[1]
                findings.steps[step] = fields
    findings.ranks.sort(key=lambda rank: rank.rank)
    return findings


def _rank(fields: Fields) -> Rank:
    return Rank(
        rank=int(fields["rank"]),
        host=fields["host"],
        node=fields["node"],
        gpu=fields["gpu"],
        number=int(fields["number"]) if fields["number"] else None,
        bus=fields["bus"],
        in_sight=int(fields["in_sight"]),
        under_mps=bool(fields["mps"]),
        cpus=frozenset(parse_ids(fields["cpus"])),
        near=frozenset(parse_ids(fields["near"])),
        online=int(fields["online"]),
        env=fields["env"],
        setup=fields["setup"],
        folder=fields["folder"],
    )
