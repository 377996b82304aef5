"""Asking sacct about a job that the controller has forgotten."""

import json
import os
import re

from hpcgen.schedulers.slurm.records import SEPARATOR, Row, is_revoked, query, rows_in
from hpcgen.schedulers.usage import size_in_bytes
from hpcgen.spec.ids import JobId

Version = tuple[int, int]

_TRUE_JSON = (23, 11)
_TRUE_EXIT_CODE = (25, 11)
# sacct's name for each field, squeue's, and the version from which it is asked for.
_FIELDS = (
    ("JobID", "JobArrayID", (0, 0)),
    ("JobName", "Name", (0, 0)),
    ("State", "State", (0, 0)),
    ("ExitCode", "exit_code", (0, 0)),
    ("Partition", "Partition", (0, 0)),
    ("NodeList", "NodeList", (0, 0)),
    ("WorkDir", "WorkDir", (0, 0)),
    ("Start", "StartTime", (0, 0)),
    ("Elapsed", "TimeUsed", (0, 0)),
    ("MaxRSS", "PeakMemory", (0, 0)),
    ("JobIDRaw", "JobID", _TRUE_JSON),
    ("User", "UserName", (24, 5)),
    ("StdOut", "STDOUT", (24, 5)),
    ("StdErr", "STDERR", (24, 5)),
    ("Restarts", "RestartCnt", (24, 11)),
    ("OriginalSLUID", "Sluid", (26, 5)),
)


def accounted(job: JobId) -> list[Row]:
    """The rows of the whole job: sacct does not find an element among those that never started."""
    version = _version()
    rows = _rows(job, version)
    if any(map(is_revoked, rows)):
        rows = _rows(job, version, "--federation")
    for row in rows:
        if re.fullmatch(r"[\w.-]+", row["NodeList"]):
            row["BatchHost"] = row["NodeList"]
    failed = [row for row in rows if row["State"] == "FAILED" and row["exit_code"].endswith(":0")]
    if failed and version < _TRUE_EXIT_CODE:
        _restore_statuses(failed, _exact_statuses(job) if version >= _TRUE_JSON else {})
    for row in rows:
        # That is what it has for any job that Slurm ended.
        if row["exit_code"] == "0:0" and row["State"] != "COMPLETED":
            row["exit_code"] = ""
    return rows


def _cluster(job: JobId) -> str | None:
    """Unlike sbatch, squeue and scancel, sacct ignores the variable."""
    return job.cluster or os.environ.get("SLURM_CLUSTERS")


def _version() -> Version:
    found = re.search(r"^slurm\S* (\d+)\.(\d+)", query("sacct", None, "--version").stdout, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _rows(job: JobId, version: Version, *more: str) -> list[Row]:
    fields = {name: as_in_queue for name, as_in_queue, since in _FIELDS if version >= since}
    layout = ["--noheader", "--parsable", f"--delimiter={SEPARATOR}", f"--format={','.join(fields)}"]
    answer = query("sacct", _cluster(job), f"--jobs={job.job}", *layout, *more)
    if answer.status and "storage is disabled" in answer.stderr:
        return []
    rows, peaks = rows_in(answer.checked(), list(fields.values())), dict[str, int]()
    for row in rows:  # only a step has a peak, and its id is its job's with .NAME
        of_job = row["JobArrayID"].partition(".")[0]
        peaks[of_job] = max(peaks.get(of_job, 0), size_in_bytes(row["PeakMemory"]) or 0)
    return [row | {"PeakMemory": str(peaks[id] or "")} for row in rows if "." not in (id := row["JobArrayID"])]


def _restore_statuses(rows: list[Row], exact: dict[str, int]) -> None:
    """The table takes 128 off a status of 128 or more."""
    for row in rows:
        shown = int(row["exit_code"].removesuffix(":0"))
        status = exact.get(row.get("JobID", ""))
        if status and status % 128 == shown:
            row["exit_code"] = f"{status}:0"
        elif shown < 128:
            row["Reason"] = f"this sacct shows both {shown} and {shown + 128} as {shown}"


def _exact_statuses(job: JobId) -> dict[str, int]:
    """By each job's own number. Empty where Slurm was built without JSON."""
    printed = query("sacct", _cluster(job), f"--jobs={job.job}", "--allocations", "--json").stdout
    try:
        jobs = json.loads(printed[printed.index("{") :])["jobs"]
        codes = {str(each["job_id"]): each["exit_code"]["return_code"] for each in jobs}
        return {id: code["number"] if isinstance(code, dict) else code for id, code in codes.items()}
    except (ValueError, KeyError):
        return {}
