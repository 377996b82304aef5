"""LSF's commands: bsub, bjobs, bhist, bpeek and bkill."""

import json
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Sequence

from hpcgen.errors import refusal
from hpcgen.schedulers.client import Client, Record, State
from hpcgen.schedulers.commands import ask
from hpcgen.spec.ids import JobId

_FIELDS = (
    "jobid jobindex job_name stat pend_reason exit_code exit_reason queue exec_host output_file error_file"
    " sub_cwd exec_cwd"
)
_STATES: dict[str, State] = {"PEND": "pending", "WAIT": "pending", "PROV": "pending", "DONE": "done", "EXIT": "failed"}
_STATES |= dict.fromkeys(("PSUSP", "USUSP", "SSUSP"), "suspended")
_CANCELLED = re.compile(r"TERM_(?:FORCE_)?(?:OWNER|ADMIN)|TERM_ORPHAN|killed by (?:owner|root|an admin)|orphan")
_TIMED_OUT = re.compile(r"TERM_RUNLIMIT|TERM_DEADLINE|run ?(?:time )?limit")
_NO_SUCH_JOB = re.compile(r"is not found|No (?:\w+ )?job found")


class LsfClient(Client):
    accepted = re.compile(r"^Job <(?P<job>\d+)> is submitted.*", re.MULTILINE)
    unsure = re.compile(r"Failed in an LSF library call|[Tt]imed? ?out|not responding")
    copies_file = False
    report_marks = ("Sender: LSF System", "The output (if any) follows:")
    chatter = re.compile(r"LSB_\w+_R\w+=")

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        answer = ask(["bjobs", "-a", "-json", "-o", _FIELDS, *map(_spell, jobs)])
        # Sites print banners around the JSON, and choose the status for a job that is not found.
        start = re.search(r'\{\s*"COMMAND":\s*"bjobs"', answer.stdout)
        if answer.status is None or not (start or _NO_SUCH_JOB.search(answer.words)):
            raise answer.failure()
        try:
            rows = json.JSONDecoder(strict=False).raw_decode(answer.stdout, start.start())[0] if start else {}
        except ValueError as error:
            raise refusal(f"bjobs printed broken JSON: {error}") from None
        return [_queued(defaultdict(str, row)) for row in rows.get("RECORDS", ()) if "ERROR" not in row]

    def history(self, job: JobId) -> list[Record]:
        if not shutil.which("bhist"):
            return []
        answer = ask(["bhist", "-l", _spell(job)])
        if answer.status and _NO_SUCH_JOB.search(answer.words):
            return []
        # Long lines are broken at a fixed column, even inside a word.
        text = answer.checked().replace("\n" + " " * 21, "")
        entries = re.split(rf"^(?=Job <{job.job}(?:\[\d+\])?>, )", text, flags=re.MULTILINE)[1:]
        return list(map(_remembered, entries))

    def held_back(self, record: Record) -> tuple[str, str]:
        """LSF fills the logs only when the job ends, unless the site sets LSB_STDOUT_DIRECT."""
        if record.state != "running":
            return "", ""
        # It fails if the job has just ended, and by then the logs have it all.
        answer = ask(["bpeek", _spell(JobId(record.job, record.element))])
        if answer.status != 0 and not re.search("already finished|is not found|[Nn]ot yet started", answer.words):
            raise answer.failure()
        output, _, errors = answer.stdout.partition("\n<< output from stderr >>\n")
        return output.partition("<< output from stdout >>\n")[2], errors

    def cancel(self, jobs: Sequence[JobId]) -> None:
        ask(["bkill", *map(_spell, jobs)]).checked()


def _spell(job: JobId) -> str:
    if job.cluster:
        raise refusal(f"`{job}` names a cluster, which no LSF job's id does", "Name that cluster's profile with -p.")
    return f"{job.job}[{job.element}]" if job.element else job.job


def _queued(row: dict[str, str]) -> Record:
    state, reason = _STATES.get(row["STAT"], "running"), (row["PEND_REASON"] or row["EXIT_REASON"]).strip("; ")
    if state == "failed":
        state = "cancelled" if _CANCELLED.search(reason) else "timeout" if _TIMED_OUT.search(reason) else state
    number, index = row["JOBID"], row["JOBINDEX"] or "0"
    folder = re.sub(r"^\$HOME\b", lambda _: os.path.expanduser("~"), row["EXEC_CWD"] or row["SUB_CWD"])

    def log(pattern: str, extension: str) -> str | None:
        path = os.path.join(folder, pattern.replace("%J", number).replace("%I", index))
        return (os.path.join(path, f"{number}.{extension}") if os.path.isdir(path) else path) if pattern else None

    output, error = log(row["OUTPUT_FILE"], "out"), log(row["ERROR_FILE"], "err")
    return Record(
        id=number if index == "0" else f"{number}_{index}",
        name=row["JOB_NAME"].removesuffix(f"[{index}]"),
        state=state,
        reason=reason,
        status=0 if state == "done" else int(row["EXIT_CODE"]) if row["EXIT_CODE"].isdigit() else None,
        queue=row["QUEUE"],
        hosts=",".join(dict.fromkeys(share.rpartition("*")[2] for share in row["EXEC_HOST"].split(":"))),
        output=output,
        error=None if error == output else error,
        folder=folder,
    )


def _remembered(entry: str) -> Record:
    """One job of bhist's prose, by way of the row that bjobs would have given."""

    def last(pattern: str) -> str:
        found: list[str] = re.findall(pattern, entry, re.MULTILINE)
        return found[-1] if found else ""

    # The heading quotes the script, which may hold anything.
    heading, _, entry = entry.partition("\n")
    named = re.match(r"Job <(\d+)(?:\[(\d+)\])?>(?:, Job Name <(.*?)>, User <)?", heading)
    number, index, name = named.groups("") if named else ("", "", "")
    end = last(r": (Done successfully|Exited|Pending|Dispatched)")
    row = {
        "JOBID": number,
        "JOBINDEX": index,
        "JOB_NAME": name,
        "STAT": {"Done successfully": "DONE", "Exited": "EXIT", "Dispatched": "RUN"}.get(end, "PEND"),
        "PEND_REASON": "",
        "EXIT_CODE": last(r": Exited with exit code (\d+)") if end == "Exited" else "",
        "EXIT_REASON": last(r"Completed <exit>; (.*)") if end == "Exited" else "",
        "QUEUE": last(r"to Queue <(.*?)>"),
        "EXEC_HOST": last(r"Dispatched .*?<([^ ]*(?:> <[^ ]*)*)>").replace("> <", ":"),
        "OUTPUT_FILE": last(r"Output File (?:\(overwrite\) )?<(.*?)>[,;]"),
        "ERROR_FILE": last(r"Error File (?:\(overwrite\) )?<(.*?)>[,;]"),
        "SUB_CWD": last(r">, CWD <(.*?)>[,;]"),
        "EXEC_CWD": last(r"Execution CWD <(.*?)>[,;]"),
    }
    return _queued(row)


CLIENT = LsfClient()
