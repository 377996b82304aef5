"""What a job's script has noted of its own runs, and a farm of its members. It outlasts the scheduler's memory."""

import contextlib
import re
from pathlib import Path
from typing import Literal, NamedTuple

from hpcgen.lifecycle.submissions import FOLDER, Submission

# INDEX STATE STARTS STATUS HOST TIME. A line that a crash has cut short does not match.
_LINE = re.compile(r"^([0-9]+|-) ([a-z]+) ([0-9]+) ([0-9]+|-) (\S+) ([0-9]+)\n", re.MULTILINE)
_CLOCK_SKEW = 600


class Run(NamedTuple):
    """The latest of a job, an element or a member."""

    state: str
    """started, or how it has ended: done, failed, killed, requeued, retried or stopped."""
    status: int | None
    host: str
    started: int
    ended: int | None
    restarts: int


def read_runs(job: Submission, folder: str = "", of: Literal["job", "farm"] = "job") -> dict[int | None, Run]:
    """By HPCGEN_INDEX. Lines from before its submission are of an older job with the same id."""
    lines = []
    for path in Path(folder, FOLDER, f"{of}-{job.number}").glob("journal.*"):
        with contextlib.suppress(OSError):
            lines += _LINE.findall(path.read_text(encoding="ascii", errors="replace"))
    runs: dict[int | None, Run] = {}
    for text, state, _, status, host, time in sorted(lines, key=lambda line: (int(line[2]), int(line[5]))):
        index = None if text == "-" else int(text)
        before = runs.get(index)
        if int(time) < job.submitted - _CLOCK_SKEW:
            continue
        if state == "started":
            runs[index] = Run(state, None, host, int(time), None, before.restarts + 1 if before else 0)
        elif before and status != "-":
            runs[index] = before._replace(state=state, status=int(status), ended=int(time))
    return runs
