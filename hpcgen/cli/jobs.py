"""`hpcgen status`, `logs` and `cancel`."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from hpcgen.cli.options import ProfileOption
from hpcgen.cli.output import emit_json, report
from hpcgen.errors import BadValue, HpcgenError, Origin, Report, note, refusal
from hpcgen.lifecycle import reports, submissions, watching
from hpcgen.lifecycle.logs import Piece, follow, pieces, pieces_of_files
from hpcgen.lifecycle.recalling import Recalling
from hpcgen.lifecycle.search import find_logs
from hpcgen.model import Scheduler
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.client import Client, Record, client_for
from hpcgen.spec.documents import Document
from hpcgen.spec.ids import JobId
from hpcgen.spec.profile_choice import choose_profile

ID_HELP = "A job's id as `submit` or `status` printed it. With _5 after it, that element of an array."


def say(message: str, remedy: str = "", origin: Origin | None = None) -> None:
    report([note(message, remedy, origin)])


def on_trouble(error: HpcgenError) -> None:
    say("the scheduler does not answer; trying again", str(error))


def parse_id(text: str, scheduler: Scheduler) -> JobId:
    try:
        return JobId.parse(text, scheduler, aliases=True)
    except BadValue as problem:
        remedy = f"{problem.remedy} An element of an array is like {scheduler.id_example}_5."
        raise refusal(str(problem), remedy) from None


def _scheduler_and_ids(option: str | None, texts: Sequence[str]) -> tuple[Scheduler, Client, list[JobId]]:
    # The note that a profile was guessed does not matter here: only its scheduler is used.
    profile = choose_profile(option, Document({}, {}), Report())
    client, scheduler = client_for(profile), scheduler_named(profile.scheduler)
    return scheduler, client, [parse_id(text, scheduler) for text in texts]


def status(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help=f"{ID_HELP} Default: yours.")] = None,
    profile: ProfileOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the jobs as JSON.")] = False,
) -> None:
    """Show how jobs stand, and why they wait."""
    records = reports.records_of(*_scheduler_and_ids(profile, ids or ()), report)
    if as_json:
        emit_json(list(map(reports.as_json, records)))
    elif records:
        sys.stdout.buffer.write(os.fsencode(reports.as_table(records)))
    else:
        say("the scheduler knows no job of yours")


def _named_job(profile: str | None, text: str | None) -> tuple[Scheduler, Client, list[JobId]]:
    """By its id; or the latest that was submitted from this folder, with that name if one is given."""
    try:
        if text is not None:
            return _scheduler_and_ids(profile, [text])
        problem = refusal("no job has been submitted from this folder", "Give a job's id.")
    except HpcgenError as error:
        problem = error
    if not (latest := next((each for each in submissions.newest_first() if text in (None, each.name)), None)):
        raise problem
    say(f"this is job {latest.id}, {latest.name}")
    return _scheduler_and_ids(profile or latest.scheduler, [str(latest.id)])


def logs(
    id: Annotated[
        str | None,
        typer.Argument(metavar="[ID|NAME]", help=f"{ID_HELP} Default: the latest from this folder, or of the name."),
    ] = None,
    profile: ProfileOption = None,
    keep_reading: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    rank: Annotated[int | None, typer.Option(metavar="N", min=0, help="That rank's log, under `rank_logs`.")] = None,
) -> None:
    """Print a job's log. A separate error log goes to standard error."""
    scheduler, client, [job] = _named_job(profile, id)
    client = Recalling(scheduler, client, members=rank is not None, rank=rank, on_damage=report)
    try:
        records = watching.look_up(client, [job])[job]
    except HpcgenError as outage:
        _show_without_scheduler(scheduler, client, job, outage, keep_reading=keep_reading)
        return
    is_array = _is_array(job, records)
    if keep_reading and not watching.all_ended(records):
        if is_array:
            example = next((record.id for record in records if record.element.isdigit()), f"{job.whole}_1")
            raise refusal(f"job {job} is an array", f"Follow one of its elements, like {example}.")
        if records[0].state == "pending":
            say(f"waiting for job {job} to start", records[0].reason)
        _show(follow(client, watching.Poller(client, on_trouble), job, records[0]), titled=False)
    elif rank is not None:
        if not (files := {each.output: False for each in records if each.output and os.path.isfile(each.output)}):
            raise refusal(f"job {job} has no log of rank {rank}", "A job with `rank_logs: true` has one for each.")
        _show(pieces_of_files(files), titled=is_array)
    elif not _show(pieces(scheduler, client, job, records), titled=is_array or not records):
        _explain_silence(job, records)


def _explain_silence(job: JobId, records: Sequence[Record]) -> None:
    if records and all(record.state == "pending" for record in records):
        raise refusal(f"job {job} has not started: {records[0].reason}", "`logs -f` waits for it.")
    paths = [record.output for record in records if record.output]
    if paths and watching.all_ended(records) and not any(map(os.path.exists, paths)):
        raise refusal(f"job {job} has left no log at {paths[0]}", f"`hpcgen status {job}` says how it ended.")


def _is_array(job: JobId, records: Sequence[Record]) -> bool:
    """Whether the id names an array or a range of it. An alias may name one element."""
    elements = [record for record in records if record.element]
    return not job.element.isdigit() and (len(elements) > 1 or any(each.job == str(job.whole) for each in elements))


def _show_without_scheduler(
    scheduler: Scheduler, client: Client, job: JobId, outage: HpcgenError, *, keep_reading: bool
) -> None:
    """Accounting may still answer, and the files are there in any case."""
    records = []
    with contextlib.suppress(HpcgenError):
        records = watching.accounted(client, job)
    logs = {path: path == record.error for record in records for path in (record.output, record.error) if path}
    logs = logs or find_logs(scheduler, client, job, records)
    if not any(map(os.path.isfile, logs)):
        raise outage
    _show(pieces_of_files(logs), titled=True)
    if records and watching.all_ended(records):
        return
    if keep_reading:
        raise outage
    say("the scheduler does not answer, so the job may still be running", str(outage))


def _show(content: Iterable[Piece], *, titled: bool) -> bool:
    """Whether there was anything to show."""
    path = None
    for piece in content:
        stream = (sys.stderr if piece.is_error else sys.stdout).buffer
        if titled and piece.path != path:
            stream.write(b"\n" * bool(path) + os.fsencode(f"==> {piece.path} <==\n"))
        stream.write(piece.content)
        stream.flush()
        path = piece.path
    return path is not None


def cancel(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help=ID_HELP)], profile: ProfileOption = None
) -> None:
    """End jobs, whether they wait or run. Their cleanup still runs."""
    _, client, jobs = _scheduler_and_ids(profile, ids)
    for job in watching.cancel(client, jobs):
        say(f"job {job} had already ended")
