"""What squeue and sacct share: how they are asked, and how a row becomes a record."""

from collections.abc import Iterable, Sequence

from hpcgen.errors import refusal
from hpcgen.schedulers.client import Record, State
from hpcgen.schedulers.commands import Answer, ask
from hpcgen.schedulers.slurm.log_names import log_path
from hpcgen.schedulers.usage import clock_seconds
from hpcgen.spec.ids import on_cluster

Row = dict[str, str]
"""By squeue's names for the fields."""

SEPARATOR = "\x1f"
# A user's defaults for these commands would filter jobs out.
_FILTERS = ("SQUEUE_", "SCANCEL_", "SACCT_")
_LAST_SIGNAL = 64

# The states, and the flags that are printed in their place. COMPLETING, RESIZING, SIGNALING, STAGE_OUT, UPDATE_DB and
# whatever comes next count as running, so that no wait ends early.
_STATES: dict[str, State] = {
    "COMPLETED": "done",
    "CANCELLED": "cancelled",
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), "timeout"),
    **dict.fromkeys(("FAILED", "NODE_FAIL", "BOOT_FAIL", "LAUNCH_FAILED", "RECONFIG_FAIL"), "failed"),
    **dict.fromkeys(("OUT_OF_MEMORY", "PREEMPTED", "REVOKED"), "failed"),
    **dict.fromkeys(("PENDING", "CONFIGURING", "POWER_UP_NODE", "EXPEDITING", "RESV_DEL_HOLD"), "pending"),
    **dict.fromkeys(("REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED"), "pending"),
    **dict.fromkeys(("SUSPENDED", "STOPPED", "SPECIAL_EXIT"), "suspended"),
}
_NEED_NO_REASON = ("PENDING", "RUNNING", "SUSPENDED", "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")


def query(program: str, cluster: str | None, *options: str) -> Answer:
    choice = [f"--clusters={cluster}"] if cluster else []
    # Otherwise a long list of indices is cut short.
    return ask(
        [program, *choice, *options], hide=_FILTERS, variables={"SLURM_BITSTR_LEN": "0", "SLURM_TIME_FORMAT": "%s"}
    )


def rows_in(printed: str, fields: Sequence[str]) -> list[Row]:
    rows = []
    for line in printed.split(f"{SEPARATOR}\n")[:-1]:
        first, *rest = line.split(SEPARATOR)
        if len(rest) + 1 != len(fields):
            raise refusal(f"cannot read this line of Slurm's: {line[:200]!r}")
        # What stands above the first field is the site's banner.
        rows.append(dict(zip(fields, [first.rpartition("\n")[2], *rest], strict=True)))
    return rows


def is_revoked(row: Row) -> bool:
    """In a federation, the copies of a job are revoked when one of them starts."""
    return row["State"] == "REVOKED"


def records_from(rows: Iterable[Row], cluster: str | None) -> list[Record]:
    latest = {row["JobArrayID"]: row for row in sorted(rows, key=is_revoked, reverse=True)}
    return [_record(row, cluster) for row in latest.values()]


def _record(row: Row, cluster: str | None) -> Record:
    word = row["State"].partition(" ")[0]  # CANCELLED by 1000
    state = _STATES.get(word, "running")
    reason = row.get("Reason", "").removeprefix("None")
    if word not in _NEED_NO_REASON and (state == "failed" or not reason):
        reason = word
    output, error = log_path(row, "STDOUT"), log_path(row, "STDERR")
    # Each element of an array and each part of a heterogeneous job, 12+1, also has a number of its own.
    aliases = {row.get("JobID"), row["JobArrayID"].partition("+")[0], row.get("AskedAs")} - {row["JobArrayID"]}
    record = Record(
        id=on_cluster(cluster, row["JobArrayID"]),
        name=row["Name"],
        state=state,
        reason=reason,
        queue=row["Partition"],
        hosts="" if row["NodeList"] in ("None assigned", "(null)") else row["NodeList"],
        output=output,
        error=None if error == output else error,
        folder=row["WorkDir"],
        aliases=tuple(sorted(on_cluster(cluster, alias) for alias in aliases if alias)),
    )
    if record.hosts and state != "pending":
        record = record._replace(started=_number(row, "StartTime"), elapsed=clock_seconds(row.get("TimeUsed", "")))
    record = record._replace(restarts=_number(row, "RestartCnt"), peak_memory=_number(row, "PeakMemory"))
    return record._replace(status=_status(row["exit_code"])) if record.ended and record.hosts else record


def _number(row: Row, field: str) -> int | None:
    return int(row[field]) if row.get(field, "").isdigit() else None


def _status(exit_code: str) -> int | None:
    """From `status:signal`, or from the number of wait(2) that older versions of squeue print."""
    first, colon, second = exit_code.partition(":")
    if not first.isdigit():
        return None
    status, signal = (int(first), int(second)) if colon else divmod(int(first), 256)
    signal %= 128  # without the flag for a core dump
    if signal > _LAST_SIGNAL:  # Slurm's own marks, as for a lack of memory
        return None
    return 128 + signal if signal else status
