"""LSF's commands: bsub, bjobs, bhist, bpeek and bkill."""

import json
import re
import shlex
import shutil
from collections.abc import Sequence

from hpcgen.model import Plan
from hpcgen.schedulers.client import Client, Record
from hpcgen.schedulers.commands import Answer, ask
from hpcgen.schedulers.lsf.long_format import rows_in
from hpcgen.schedulers.lsf.records import FIELDS, Row, records_from
from hpcgen.spec.ids import JobId

# A user's defaults for these commands would change what they list.
_DEFAULTS = ("LSB_BJOBS_", "LSB_BHIST_", "LSB_DEFAULT_JOBGROUP")
_DELIMITER = "^"
_NO_SUCH_JOB = re.compile(r"is not found|No (?:\w+ )?job(?:/event)? found")
_TOO_OLD = re.compile(r"(?:illegal|invalid|unknown) option|not a valid field|^Usage", re.IGNORECASE | re.MULTILINE)
_NOT_RUNNING = re.compile(r"already finished|is not found|No matching job|not yet started", re.IGNORECASE)
_OUTPUT_HEADING = "<< output from stdout >>\n"
_ERROR_HEADING = "\n<< output from stderr >>\n"


class LsfClient(Client):
    accepted = re.compile(r"^Job <(?P<job>\d+)> is submitted.*", re.MULTILINE)
    unsure = re.compile(r"Failed in an LSF library call|[Tt]imed? ?out|not responding")
    # With these, bsub prints no id, waits for the job's end, or only checks the request.
    disturbing = ("BSUB_QUIET", "BSUB_QUIET2", "BSUB_STDERR", "BSUB_BLOCK", "BSUB_CHK_RESREQ")
    copies_file = False
    report_marks = ("Sender: LSF System", "The output (if any) follows:")
    chatter = re.compile(r"LSB_\w+_R\w+=")
    only_for_batch = ("-o", "-e", "-oo", "-eo")

    def interactive(self, plan: Plan, command: Sequence[str]) -> list[str]:
        return [*(plan.site.submit.command or ["bsub"]), "-Is", *self.options(plan), shlex.join(command)]

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        local = [job for job in jobs if not job.cluster]
        found = _listed(local) if local or not jobs else []
        # A job that was forwarded to this cluster is listed under the id that it has here.
        for job in dict.fromkeys(job.whole for job in jobs if job.cluster):
            found += [record._replace(aliases=(str(job),)) for record in _listed([job])]
        return found

    def history(self, job: JobId) -> list[Record]:
        if not shutil.which("bhist"):
            return []
        # bhist reads the current event log alone. All of them may take minutes, so they come second.
        for logs in ([], ["-n", "0"]):
            if rows := _in_prose(_query("bhist", "-l", *logs, _asked_as(job))):
                return records_from(rows)
        return []

    def held_back(self, record: Record) -> tuple[str, str]:
        """LSF fills the logs only when the job ends, unless the site sets LSB_STDOUT_DIRECT."""
        if record.ended or record.state == "pending":
            return "", ""
        # It fails if the job has just ended, and by then the logs have it all.
        answer = _query("bpeek", _spell(JobId(record.job, record.element)))
        if answer.status != 0 and _NOT_RUNNING.search(answer.words):
            return "", ""
        output, _, errors = answer.checked().partition(_ERROR_HEADING)
        # Into a pipe, bpeek's buffered heading can come after the output. Otherwise a site's banner is before it.
        before, _, after = output.partition(_OUTPUT_HEADING)
        return after or before, errors

    def cancel(self, jobs: Sequence[JobId]) -> None:
        answer = _query("bkill", *(_spell(self._known_here(job)) for job in jobs))
        complaints = re.findall(r"^Job <.*?> ?: (.*)", answer.words, re.MULTILINE)
        too_late = answer.status and complaints and all(map(_NOT_RUNNING.search, complaints))
        if not too_late:
            answer.checked()

    def _known_here(self, job: JobId) -> JobId:
        forwarded = self.records([job]) if job.cluster else []
        return JobId(forwarded[0].job, job.element) if forwarded else job


def _query(*words: str) -> Answer:
    # Without a number of tries, a command waits for as long as LSF is down.
    return ask(words, hide=_DEFAULTS, variables={"LSB_NTRIES": "2"})


def _spell(job: JobId) -> str:
    element = job.element and f"[{job.element.strip('[]')}]"
    return job.job + element + (f"@{job.cluster}" if job.cluster else "")


def _asked_as(job: JobId) -> str:
    return _spell(job.whole if job.is_range else job)


def _listed(jobs: Sequence[JobId]) -> list[Record]:
    """Asks in the best form that this bjobs has: -json came with 10.1.0.2, and -o with 9.1.1."""
    ids = list(map(_asked_as, jobs))
    rows = _as_json(ids)
    if rows is None:
        rows = _as_columns(ids)
    if rows is None:
        rows = _in_prose(_query("bjobs", "-a", "-l", *ids))
    return records_from(rows)


def _as_json(ids: Sequence[str]) -> list[Row] | None:
    answer = _query("bjobs", "-a", "-json", "-o", FIELDS, *ids)
    # Sites print banners around the JSON.
    start = re.search(r'\{\s*"COMMAND":\s*"bjobs"', answer.stdout)
    if not start or answer.status is None:
        return _without_rows(answer)
    try:
        listing = json.JSONDecoder(strict=False).raw_decode(answer.stdout, start.start())[0]
    except ValueError:  # as from a name or a folder that is not escaped
        return None
    return [row for row in listing.get("RECORDS", ()) if "ERROR" not in row]


def _as_columns(ids: Sequence[str]) -> list[Row] | None:
    answer = _query("bjobs", "-a", "-noheader", "-o", f"{FIELDS} delimiter='{_DELIMITER}'", *ids)
    lines = [line.split(_DELIMITER) for line in answer.stdout.split("\n")]
    rows = [["" if cell == "-" else cell for cell in cells] for cells in lines if cells[0].isdigit() and cells[1:]]
    if not rows or answer.status is None:
        return _without_rows(answer)
    names = FIELDS.upper().split()
    if any(len(row) != len(names) for row in rows):  # a value holds the delimiter or a line break
        return None
    return [dict(zip(names, row, strict=True)) for row in rows]


def _in_prose(answer: Answer) -> list[Row]:
    rows = rows_in(answer.stdout)
    if answer.status is None or not (rows or _NO_SUCH_JOB.search(answer.words)):
        raise answer.failure()
    return rows


def _without_rows(answer: Answer) -> list[Row] | None:
    """No rows if there is no such job, for which sites choose the status; None if the form was not understood."""
    if answer.status is not None and _TOO_OLD.search(answer.words):
        return None
    if answer.status is not None and _NO_SUCH_JOB.search(answer.words):
        return []
    raise answer.failure()


CLIENT = LsfClient()
