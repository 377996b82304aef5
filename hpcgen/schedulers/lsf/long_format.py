"""The prose of `bhist -l` and `bjobs -l`, as the rows that `bjobs -o` would have given."""

import re

from hpcgen.schedulers.lsf.records import Row

_HEADING = re.compile(r"^Job <(?P<number>\d+)(?:\[(?P<index>\d+)\])?>,", re.MULTILINE)
# The year is there under LSB_DISPLAY_YEAR.
_EVENT = re.compile(r"^(\w{3} \w{3} +\d+ \d\d:\d\d:\d\d(?: \d{4})?: )(?:\[\d+\] )?(.*)", re.MULTILINE)
_USUAL_INDENT = 21

# By the words that an event starts with; the first match counts.
_STATE_AFTER = {
    r"Submitted .* with hold|Suspended.* while pending": "PSUSP",
    r"Submitted|Pending|Exited; job will be requeued": "PEND",
    r"Waiting": "WAIT",
    r"[Dd]ispatched|[Ss]tarted|Starting|Running": "RUN",
    r"Suspended by the user": "USUSP",
    r"Suspended": "SSUSP",
    r"Unknown": "UNKWN",
    r"Termination request issued": "ZOMBI",
    r"Done successfully|Completed <done>": "DONE",
    r"Exited|Completed <exit>": "EXIT",
}


def rows_in(text: str) -> list[Row]:
    text = _unfolded(text)
    starts = [heading.start() for heading in _HEADING.finditer(text)]
    return [_row(text[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=False)]


def _unfolded(text: str) -> str:
    """Long lines are broken at a fixed column, even inside a word, and go on below the end of the date."""
    event = _EVENT.search(text)
    return text.replace("\n" + " " * (len(event[1]) if event else _USUAL_INDENT), "")


def _row(entry: str) -> Row:
    heading, _, rest = entry.partition("\n")
    # The heading ends with the script, which may hold anything.
    heading = re.split(r", ?Command ?<", heading)[0] + ","
    events = [event[2] for event in _EVENT.finditer(rest)]
    submission = next((event for event in events if event.startswith("Submitted")), "")
    state, last_run = _course(events)
    number, index = _HEADING.findall(heading)[0]
    return {
        "JOBID": number,
        "JOBINDEX": index,
        "JOB_NAME": _last(r"Job Name ?<(.*?)>, ?User", heading),
        "STAT": _value("Status", heading) or state,
        "PEND_REASON": _last(r"^ ?(?:PENDING|SUSPENDING) REASONS:\n((?: .+\n?)+)", rest),
        "EXIT_CODE": _exit_status(last_run),
        "EXIT_REASON": _last(r"^Completed <exit>; ?(.+?)\.?$", last_run) or _killed_while_waiting(last_run),
        "QUEUE": _value("Queue", heading) or _value("to Queue", submission),
        "EXEC_HOST": ":".join(re.findall(r"<(.*?)>", _last(r"^(?:[Dd]ispatched|[Ss]tarted)[^<]*([^,;]*)", last_run))),
        "OUTPUT_FILE": _value(r"Output File(?: ?\(overwrite\))?", submission),
        "ERROR_FILE": _value(r"Error File(?: ?\(overwrite\))?", submission),
        "SUB_CWD": _value("CWD", submission),
        "EXEC_CWD": _value("Execution CWD", last_run),
    }


def _course(events: list[str]) -> tuple[str, str]:
    """The state after the events, and those since the job last went into the queue."""
    state, start = "PEND", 0
    for position, event in enumerate(events):
        after = next((after for words, after in _STATE_AFTER.items() if re.match(words, event)), None)
        state = after or state
        start = position if after == "PEND" else start
    return state, "\n".join(events[start:])


def _exit_status(events: str) -> str:
    signal = _last(r"^Exited by signal (\d+)", events)
    return str(128 + int(signal)) if signal else _last(r"^Exited with exit code (\d+)", events)


def _killed_while_waiting(events: str) -> str:
    """Older versions give no TERM_ reason for that."""
    is_killed = re.search(r"^Signal <KILL> requested by user.*\nExited[.;]?\s*$", events, re.MULTILINE)
    return "job killed by owner or administrator" if is_killed else ""


def _value(label: str, text: str) -> str:
    """What stands in `LABEL <...>`. A space may have been lost at the end of a line."""
    return _last(rf", ?{label} ?<(.*?)>(?:[,;]|$)", text)


def _last(pattern: str, text: str) -> str:
    found: list[str] = re.findall(pattern, text, re.MULTILINE)
    return found[-1] if found else ""
