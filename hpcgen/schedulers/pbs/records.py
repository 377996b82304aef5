"""From a job's attributes to a record."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from hpcgen.model import REQUEUE_STATUS, Role
from hpcgen.schedulers.client import Record, State
from hpcgen.schedulers.pbs import logs
from hpcgen.schedulers.pbs.listing import Row
from hpcgen.schedulers.usage import clock_seconds, moment, size_in_bytes

_ID = re.compile(r"([0-9]+)(?:\[([0-9]*)\])?(.*)")
_STATES: dict[str, State] = {**dict.fromkeys("QWTH", "pending"), **dict.fromkeys("SU", "suspended")}
_DELETED, _SUCCEEDED = "91", "92"
_AT_WALLTIME = -29


class Id(NamedTuple):
    number: str
    element: str | None
    """Empty for a whole array."""
    server: str
    """With its dot."""

    @staticmethod
    def parse(text: str) -> "Id":
        found = _ID.fullmatch(text)
        return Id(found[1], found[2], found[3]) if found else Id(text, None, "")

    @property
    def whole(self) -> "Id":
        return self._replace(element=self.element and "")

    def __str__(self) -> str:
        return self.number + ("" if self.element is None else f"[{self.element}]") + self.server


def records_from(rows: Mapping[str, Row]) -> list[Record]:
    """An array stands for itself only where its elements are not listed."""
    ids = {name: Id.parse(name) for name in rows}
    opened = {id.whole for id in ids.values() if id.element}
    return [record(id, rows[name], rows.get(str(id.whole), {})) for name, id in ids.items() if id not in opened]


def first_number(id: Id, row: Row) -> str:
    """That of the job which this one continues after a checkpoint, or else its own."""
    return found[1] if (found := _continuation(row)) else id.number


def restarts(row: Row) -> int:
    return int(found[2]) if (found := _continuation(row)) else 0


def _continuation(row: Row) -> re.Match[str] | None:
    return re.match(r"([0-9]+):([0-9]+):", row.get(f"Variable_List.{logs.CONTINUES}", ""))


def may_have_successor(row: Row) -> bool:
    """A job that has submitted itself again says so in its name, but an element cannot change that."""
    is_renamed = name_of(row) != row.get("Job_Name", "")
    return f"Variable_List.{logs.CONTINUES}" in row and (is_renamed or row.get("Exit_status") == str(REQUEUE_STATUS))


def name_of(row: Row) -> str:
    return re.sub(r"\.goes-on-as-[0-9]+$", "", row.get("Job_Name", ""))


def is_made_up(row: Row) -> bool:
    """PBS shows an element as a success if it keeps nothing of it: it never ran, or the site has no history."""
    return row.get("comment") == "Subjob finished" and "exec_host" not in row


def record(id: Id, row: Row, array: Row) -> Record:
    state, status = _outcome(row, is_array=id.element == "")
    # An element that waits is shown as queued, even while its array is held.
    waits = array if state == "pending" and array.get("job_state") == "H" else row
    if waits.get("job_state") == "H" and "u" in waits.get("Hold_Types", ""):
        state = "suspended"
    output, error = _log(id, row, "output"), _log(id, row, "error")
    # As it may be typed: without the server or its domain, and an array without its brackets.
    servers = {"", id.server, "." + id.server[1:].partition(".")[0]}
    aliases = {str(Id(id.number, element, server)) for element in (None, id.whole.element) for server in servers}
    aliases |= {str(id._replace(server=server)) for server in servers}
    return Record(
        id=f"{id.whole}_{id.element}" if id.element else str(id),
        name=name_of(row),
        state=state,
        reason=_reason(waits, state),
        status=status,
        queue=row.get("queue", ""),
        hosts=",".join(dict.fromkeys(share.partition("/")[0] for share in row.get("exec_host", "").split("+"))),
        output=output,
        error=None if error == output else error,
        folder=row.get("Variable_List.PBS_O_WORKDIR"),
        aliases=tuple(sorted(aliases)),
        started=moment(row.get("stime", ""), "%a %b %d %H:%M:%S %Y") if "exec_host" in row else None,
        elapsed=clock_seconds(row.get("resources_used.walltime", "")),
        restarts=restarts(row) + max(0, int(runs) - 1) if (runs := row.get("run_count", "")).isdigit() else None,
        peak_memory=size_in_bytes(row.get("resources_used.mem", "")),
    )


def _outcome(row: Row, *, is_array: bool) -> tuple[State, int | None]:
    if (letter := row.get("job_state", "")) not in ("F", "X"):
        return _STATES.get(letter, "running"), None
    if is_made_up(row):
        return "cancelled", None
    # A job that is deleted for its dependency has the substate of a success. A killed one may have the status 0.
    if (status := int(row["Exit_status"]) if "Exit_status" in row else None) is None:
        return "cancelled", None
    if status == _AT_WALLTIME:
        return "timeout", None
    shown = None if status < 0 else status - 128 if status > 256 else status
    if row.get("substate") == _DELETED:
        return "cancelled", shown or None
    if row.get("substate", _SUCCEEDED) == _SUCCEEDED and not status:
        return "done", 0
    return "failed", None if is_array else shown or None


def _reason(row: Row, state: State) -> str:
    if is_made_up(row):
        return "PBS has no record that it ran"
    # These say only what the other columns do.
    comment = re.sub(r"^Job (?:run|Array Began) at .*?(?: and (?:finished$|failed$)?|$)", "", row.get("comment", ""))
    if comment or not (depend := re.search(r"after\w*:.*", row.get("depend", ""))):
        return comment.strip() or ("held" if row.get("job_state") == "H" else "")
    if state == "cancelled" and row.get("substate") != _DELETED:
        return f"its dependency cannot be met: {depend[0]}"
    return f"dependency: {depend[0]}" if row.get("job_state") == "H" else ""


def _log(id: Id, row: Row, role: Role) -> str | None:
    if f"Variable_List.{logs.VARIABLES['output']}" in row:
        if (told := row.get(f"Variable_List.{logs.VARIABLES[role]}")) is None:
            return None
        path = logs.filled(logs.decoded(told), first_number(id, row), id.element or "")
        return os.path.join(row.get("Variable_List.PBS_O_WORKDIR", ""), path)
    joined = row.get("Join_Path", "n")
    if role == "error" and joined != "n":
        return None
    letter = "e" if role == "error" or joined == "eo" else "o"
    path = row.get("Error_Path" if letter == "e" else "Output_Path", "").partition(":")[2]
    kept = row.get("Keep_Files", "n")
    if letter in kept and "d" not in kept:  # then PBS ignores the path
        name = f"{row.get('Job_Name', '')}.{letter}{id.number}" + f".{id.element}" * bool(id.element)
        return os.path.join(row.get("jobdir") or row.get("Variable_List.PBS_O_HOME", ""), name)
    if path.endswith("/"):
        return f"{path}{id}.{'ER' if letter == 'e' else 'OU'}"
    return path.replace(logs.INDEX, id.element or logs.INDEX) or None
