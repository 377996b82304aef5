"""`hpcgen submit`, `status`, `logs` and `cancel`."""

import contextlib
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer

from hpcgen.cli.options import ForceOption, ProfileOption, SetOption
from hpcgen.cli.output import emit, emit_json, report
from hpcgen.errors import BadValue, HpcgenError, Origin, Report, counted, note, printable, refusal
from hpcgen.lifecycle import watching
from hpcgen.lifecycle.chains import Batch
from hpcgen.lifecycle.logs import Piece, follow, pieces, pieces_of_files
from hpcgen.lifecycle.search import find_logs
from hpcgen.lifecycle.sending import rehearse
from hpcgen.model import Scheduler
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.client import Client, Record, client_for
from hpcgen.spec.documents import Document, from_setting
from hpcgen.spec.ids import JobId
from hpcgen.spec.profile_choice import choose_profile

_ID_HELP = "A job's id as `submit` or `status` printed it. With _5 after it, that element of an array."
_COLUMNS = ("id", "name", "state", "status", "queue", "hosts", "reason")


def _note(message: str, remedy: str = "", origin: Origin | None = None) -> None:
    report([note(message, remedy, origin)])


def _scheduler_and_ids(option: str | None, texts: Sequence[str]) -> tuple[Scheduler, Client, list[JobId]]:
    # The note that a profile was guessed does not matter here: only its scheduler is used.
    profile = choose_profile(option, Document({}, {}), Report())
    client, scheduler = client_for(profile), scheduler_named(profile.scheduler)
    try:
        return scheduler, client, [JobId.parse(text, scheduler, aliases=True) for text in texts]
    except BadValue as problem:
        remedy = f"{problem.remedy} An element of an array is like {scheduler.id_example}_5."
        raise refusal(str(problem), remedy) from None


def submit(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="JOB...", help="Job files, or - for standard input.")],
    profile: ProfileOption = None,
    settings: SetOption = None,
    chain: Annotated[bool, typer.Option("--chain", help="Start each job when the one before has succeeded.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and return the job's status.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and ask the scheduler; submit nothing.")] = False,
    force: ForceOption = False,
) -> None:
    """Submit jobs, and print their ids. Words after -- become their arguments."""
    layers = [from_setting(setting) for setting in settings or ()]
    batch = Batch(files, profile, layers, context.obj, force=force, chain=chain)
    report(batch.notes)
    if dry_run:
        _rehearse(batch)
        return
    submitted = batch.submit(on_progress=lambda found: report([found]), on_success=_print_ids)
    jobs = [sent.id for sent in submitted]
    for remarks in dict.fromkeys(sent.remarks for sent in submitted if sent.remarks):
        print(remarks, file=sys.stderr)
    if wait:
        raise typer.Exit(_wait(batch, jobs))


def _print_ids(jobs: Sequence[JobId]) -> None:
    emit("".join(f"{job}\n" for job in jobs))


def _rehearse(batch: Batch) -> None:
    findings = Report()
    for document, plan, script in batch.entries:
        origin = Origin(document.file)
        try:
            words = rehearse(plan, script)
        except HpcgenError as error:
            findings.extend(found._replace(origin=origin) for found in error.diagnostics)
        else:
            verdict = "cannot be asked without submitting" if words is None else "would take it"
            _note(f"the job passes hpcgen's checks, and {plan.scheduler.title} {verdict}", words or "", origin)
    findings.raise_errors()


def _poller(client: Client) -> watching.Poller:
    return watching.Poller(client, lambda error: _note("the scheduler does not answer; trying again", str(error)))


def _wait(batch: Batch, jobs: Sequence[JobId]) -> int:
    try:
        found = watching.wait(_poller(batch.client), jobs)
    except KeyboardInterrupt:
        _note("stopped waiting; what was submitted goes on", f"`hpcgen cancel {' '.join(map(str, jobs))}` ends it.")
        return 130
    records = []
    for (job, ended), (_, plan, _) in zip(found.items(), batch.entries, strict=True):
        records += ended
        # A scheduler may keep no record of an element that is cancelled while it waits.
        if plan.array and (missing := plan.array.size - len(ended)) > 0 and not watching.exit_status(ended):
            records.append(Record(str(job), plan.name, "cancelled", f"{counted(missing, 'element')} left no record"))
    if failures := [record for record in records if record.state != "done"]:
        print(_table(failures[:10]), end="", file=sys.stderr)
        if failures[10:]:
            print(f"and {len(failures) - 10} more", file=sys.stderr)
    return watching.exit_status(records)


def status(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID...]", help=f"{_ID_HELP} Default: yours.")] = None,
    profile: ProfileOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the jobs as JSON.")] = False,
) -> None:
    """Show how jobs stand, and why they wait."""
    _, client, jobs = _scheduler_and_ids(profile, ids or ())
    found = watching.known(client, jobs).values() if jobs else [client.records([])]
    records = watching.in_order(record for records in found for record in records)
    if as_json:
        fields = (*_COLUMNS, "output", "error")
        emit_json([{field: _or_null(getattr(record, field)) for field in fields} for record in records])
    elif records:
        sys.stdout.buffer.write(os.fsencode(_table(records)))
    else:
        _note("the scheduler knows no job of yours")


def _or_null(value: object) -> object:
    return None if value == "" else value


def _table(records: Iterable[Record]) -> str:
    """Plain columns, one job to a line however wide, so that grep and awk can read them."""
    rows = [[column.upper() for column in _COLUMNS]]
    for record in records:
        values = (_or_null(getattr(record, column)) for column in _COLUMNS)
        rows.append(["-" if value is None else printable(str(value)) for value in values])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "".join("  ".join(map(str.ljust, row, widths)).rstrip() + "\n" for row in rows)


def logs(
    id: Annotated[str, typer.Argument(metavar="ID", help=_ID_HELP)],
    profile: ProfileOption = None,
    keep_reading: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
) -> None:
    """Print a job's log. A separate error log goes to standard error."""
    scheduler, client, [job] = _scheduler_and_ids(profile, [id])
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
            _note(f"waiting for job {job} to start", records[0].reason)
        _show(follow(client, _poller(client), job, records[0]), titled=False)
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
    _note("the scheduler does not answer, so the job may still be running", str(outage))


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
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help=_ID_HELP)], profile: ProfileOption = None
) -> None:
    """End jobs, whether they wait or run. Their cleanup still runs."""
    _, client, jobs = _scheduler_and_ids(profile, ids)
    for job in watching.cancel(client, jobs):
        _note(f"job {job} had already ended")
