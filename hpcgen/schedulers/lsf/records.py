"""From the fields of `bjobs -o` to a record."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

from hpcgen.schedulers.client import Record, State
from hpcgen.schedulers.usage import moment, size_in_bytes

Row = Mapping[str, str]

FIELDS = (
    "jobid jobindex job_name stat pend_reason exit_code exit_reason queue exec_host output_file error_file"
    " sub_cwd exec_cwd start_time run_time max_mem"
)
_STATES: dict[str, State] = {
    **dict.fromkeys(("PEND", "WAIT", "PROV"), "pending"),
    **dict.fromkeys(("RUN", "UNKWN"), "running"),
    **dict.fromkeys(("PSUSP", "USUSP", "SSUSP"), "suspended"),
    **dict.fromkeys(("DONE", "POST_DONE", "POST_ERR"), "done"),
    # LSF has given a ZOMBI up, and only waits for its host in order to kill what is left.
    **dict.fromkeys(("EXIT", "ZOMBI"), "failed"),
}
_NEED_NO_REASON = ("PEND", "RUN", "DONE", "EXIT")

# bjobs gives the keyword, its explanation, or both. Every other reason is a failure.
_CANCELLED = re.compile(r"TERM_(FORCE_)?(OWNER|ADMIN)|TERM_BUCKET_KILL|TERM_ORPHAN|(the )?orphan", re.IGNORECASE)
_KILLED = re.compile(r"job killed (by (owner|root|an admin)|with bkill)", re.IGNORECASE)
_TIMED_OUT = re.compile(r"TERM_RUNLIMIT|TERM_DEADLINE|job killed after .*(run ?(time )?limit|deadline)", re.IGNORECASE)
_REQUEUED = re.compile(r"TERM_REQUEUE|TERM_OTHER|TERM_MC_RECALL|job killed and requeued", re.IGNORECASE)


def records_from(rows: Iterable[Row]) -> list[Record]:
    """One for each id. That of a job whose host was lost stands beside its rerun, and old logs hold reused ids."""
    found = [_record(defaultdict(str, row)) for row in rows]
    live_last = sorted(found, key=lambda record: not record.ended)
    return list({record.id: record for record in live_last}.values())


def _record(row: Row) -> Record:
    state, reason = _state_and_reason(row)
    number, index = row["JOBID"], row["JOBINDEX"] or "0"
    folder = re.sub(r"^\$HOME\b", lambda _: os.path.expanduser("~"), row["EXEC_CWD"] or row["SUB_CWD"])

    def log(pattern: str, extension: str) -> str | None:
        path = os.path.join(folder, pattern.replace("%J", number).replace("%I", index))
        return (os.path.join(path, f"{number}.{extension}") if os.path.isdir(path) else path) if pattern else None

    output, error = log(row["OUTPUT_FILE"], "out"), log(row["ERROR_FILE"], "err")
    return Record(
        id=number if index == "0" else f"{number}_{index}",
        name=row["JOB_NAME"] if index == "0" else re.sub(r"\[[-\d,:]+\](%\d+)?$", "", row["JOB_NAME"]),
        state=state,
        reason=reason,
        status=0 if state == "done" else int(row["EXIT_CODE"]) if row["EXIT_CODE"].isdigit() else None,
        queue=row["QUEUE"],
        hosts=",".join(dict.fromkeys(share.rpartition("*")[2] for share in row["EXEC_HOST"].split(":"))),
        output=output,
        error=None if error == output else error,
        folder=folder,
        started=_started(row["START_TIME"]),
        elapsed=int(seconds)
        if row["START_TIME"] and (seconds := row["RUN_TIME"].partition(" ")[0]).isdigit()
        else None,
        peak_memory=size_in_bytes(row["MAX_MEM"]),
        may_return=state == "failed" and (row["STAT"] == "ZOMBI" or bool(_REQUEUED.match(reason))),
    )


def _started(text: str) -> int | None:
    """Unless the site asks for it, the time has no year."""
    year = time.localtime().tm_year
    guesses = [moment(f"{text} {each}", "%b %d %H:%M %Y") for each in (year, year - 1)] if text else []
    return next(filter(lambda guess: guess and guess < time.time() + 86400, guesses), moment(text, "%b %d %H:%M:%S %Y"))


def _state_and_reason(row: Row) -> tuple[State, str]:
    word = row["STAT"]
    state = _STATES.get(word, "running")
    reason = " ".join(row["EXIT_REASON" if state == "failed" else "PEND_REASON"].split()).strip("; ")
    if state == "failed" and (_CANCELLED.match(reason) or _KILLED.match(reason)):
        state = "cancelled"
    elif state == "failed" and _TIMED_OUT.match(reason):
        state = "timeout"
    return state, reason or ("" if word in _NEED_NO_REASON else word)
