"""`hpcgen submit` and `resubmit`."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from hpcgen.cli.jobs import ID_HELP, on_trouble, parse_id, say
from hpcgen.cli.options import ForceOption, ProfileOption
from hpcgen.cli.output import emit, report
from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, refusal
from hpcgen.lifecycle import reports, submissions, watching
from hpcgen.lifecycle.chains import Batch
from hpcgen.lifecycle.entries import Wanted
from hpcgen.lifecycle.resubmitting import Resubmission
from hpcgen.lifecycle.sending import rehearse
from hpcgen.pipeline import plan_job
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.client import client_for
from hpcgen.spec.documents import Document, from_key, from_setting, read_document
from hpcgen.spec.ids import JobId
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.templating import write_script

MAX_VARIANTS = 1000

_SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="[FILE:]KEY=VALUE", help="Override a job key, like gpu.mode=shared, or one file's."),
]
_WaitOption = Annotated[bool, typer.Option("--wait", help="Wait for the end, and return the job's status.")]
_DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Check, and ask the scheduler; submit nothing.")]


class _Settings:
    """The --set options, some of which are for one file alone."""

    def __init__(self, options: Sequence[str]) -> None:
        self._layers: list[tuple[str, Document]] = []
        self._used: set[str] = {""}
        for option in options:
            key, equals, value = option.partition("=")
            file, _, key = key.rpartition(":")
            self._layers.append((file, from_setting(key + equals + value)))

    def of(self, file: str, takes_plain: bool = True) -> list[Document]:
        real = os.path.realpath(file)
        own = [
            (name, layer) for name, layer in self._layers if (os.path.realpath(name) == real if name else takes_plain)
        ]
        self._used |= {name for name, _ in own}
        return [layer for _, layer in own]

    def sets(self, key: str, *, plainly: bool = False) -> bool:
        paths = (path for file, layer in self._layers if not (plainly and file) for path in layer.origins)
        return any(path.split(".")[-1] == key and "env." not in path for path in paths)

    def require_used(self) -> None:
        if idle := [name for name, _ in self._layers if name not in self._used]:
            raise refusal(f"{idle[0]} is not among the jobs", "Write `--set FILE:KEY=VALUE`.", Origin("--set"))


def submit(
    context: typer.Context,
    files: Annotated[list[str], typer.Argument(metavar="JOB...", help="Job files, or - for standard input.")],
    profile: ProfileOption = None,
    options: _SetOption = None,
    chain: Annotated[bool, typer.Option("--chain", help="Start each job when the one before has succeeded.")] = False,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=A,B", help="Submit a job for each value, or each combination of them."),
    ] = None,
    wait: _WaitOption = False,
    dry_run: _DryRunOption = False,
    force: ForceOption = False,
) -> None:
    """Submit jobs, and print their ids. Words after -- become their arguments."""
    settings = _Settings(options or ())
    if files[1:] and settings.sets("array", plainly=True):
        remedy = (
            f"Name the one, as in `--set {files[0]}:array=...`. To repeat failed elements, use `resubmit --failed`."
        )
        raise refusal("this `array` would cut down every one of the jobs", remedy, Origin("--set"))
    jobs: list[Wanted] = []
    unread: list[Diagnostic] = []
    for file in files:
        own = settings.of(file)
        try:
            jobs.append(Wanted(read_document(file), own, context.obj, profile, force))
        except HpcgenError as error:
            unread += error.diagnostics
    settings.require_used()
    if vary:
        if files[1:]:
            raise typer.BadParameter("it takes one job file", param_hint="--vary")
        jobs = [variant for job in jobs for variant in _variants(job, vary, options or ())]
    _send(Batch(jobs, chain=chain, unread=unread), wait=wait, dry_run=dry_run)


def _variants(job: Wanted, vary: Sequence[str], options: Sequence[str]) -> list[Wanted]:
    from hpcgen.cli.vary import combinations

    variants = []
    for values in combinations(vary, options, MAX_VARIANTS):
        settings = [*job.settings, *(value.layer for value in values)]
        name = plan_job(job.document, job.profile, settings, job.arguments, force=job.force).plan.name
        labelled = from_key("name", name + "".join(value.label for value in values), "--vary")
        variants.append(job._replace(settings=[*settings, labelled]))
    return variants


def resubmit(
    id: Annotated[str, typer.Argument(metavar="ID", help=ID_HELP.partition(" With")[0])],
    failed: Annotated[
        bool, typer.Option("--failed", help="Take only the elements or members that have not succeeded.")
    ] = False,
    new_snapshot: Annotated[
        bool, typer.Option("--new-snapshot", help="Run today's code, in a new copy that has the results so far.")
    ] = False,
    profile: ProfileOption = None,
    options: _SetOption = None,
    wait: _WaitOption = False,
    dry_run: _DryRunOption = False,
    force: ForceOption = False,
) -> None:
    """Submit a job again as it was, with the jobs that were cancelled for want of it."""
    settings = _Settings(options or ())
    if fixed := next(filter(settings.sets, ("array", "sweep", "pack", "base")), None):
        raise refusal(f"`{fixed}` would make it another job", "Use --failed, or `hpcgen submit`.", Origin("--set"))
    named = _recorded(id)
    chosen = choose_profile(profile or named.profile, Document({}, {}), Report())
    if chosen.scheduler != named.scheduler:
        raise refusal(f"job {id} was for {named.scheduler}, and the profile `{chosen.name}` is not")
    client = client_for(chosen)
    scheduler = scheduler_named(named.scheduler)
    again = Resubmission(scheduler, client, settings.of, profile, force=force, new_snapshot=new_snapshot)
    again.add(named, only_failed=failed)
    report(again.notes)
    if not again.jobs:
        return
    settings.require_used()
    batch = Batch(again.jobs)
    if again.doomed and not dry_run:
        client.cancel(again.doomed)
    _send(batch, wait=wait, dry_run=dry_run)


def _recorded(id: str) -> submissions.Submission:
    damaged: list[Diagnostic] = []
    for each in submissions.newest_first(damaged.extend):
        scheduler = scheduler_named(each.scheduler)
        if scheduler.in_file_names(id.rpartition(":")[2]).partition("_")[0].partition("[")[0] != each.number:
            continue
        if (job := parse_id(id, scheduler)).element:
            raise refusal(f"`{id}` is one element", f"Name all of the job, {job.whole}, and add --failed.")
        if job.cluster == each.cluster:
            return each
    remedy = "Run this in the folder from which `hpcgen submit` has submitted it."
    record = "sound record" if damaged else "record"
    missing = refusal(f"there is no {record} of job {id} under {submissions.FOLDER}/", remedy)
    raise HpcgenError(*(found._replace(severity="error") for found in damaged), *missing.diagnostics)


def _send(batch: Batch, *, wait: bool, dry_run: bool) -> None:
    report(batch.notes)
    if dry_run:
        _rehearse(batch)
        return
    submitted = batch.submit(on_progress=lambda found: report([found]), on_success=_print_ids)
    for remarks in dict.fromkeys(sent.remarks for sent in submitted if sent.remarks):
        print(remarks, file=sys.stderr)
    if wait:
        raise typer.Exit(_wait(batch, [sent.id for sent in submitted]))


def _print_ids(jobs: Sequence[JobId]) -> None:
    emit("".join(f"{job}\n" for job in jobs))


def _rehearse(batch: Batch) -> None:
    findings = Report()
    for wanted, plan, *_ in batch.entries:
        origin = Origin(wanted.document.file)
        try:
            words = rehearse(plan, write_script(plan))
        except HpcgenError as error:
            findings.extend(found._replace(origin=origin) for found in error.diagnostics)
        else:
            verdict = "cannot be asked without submitting" if words is None else "would take it"
            say(f"the job passes hpcgen's checks, and {plan.scheduler.title} {verdict}", words or "", origin)
    findings.raise_errors()


def _wait(batch: Batch, jobs: Sequence[JobId]) -> int:
    plans = {job: entry.plan for job, entry in zip(jobs, batch.entries, strict=True)}
    try:
        records = reports.outcome(batch.client, plans, on_trouble)
    except KeyboardInterrupt:
        say("stopped waiting; what was submitted goes on", f"`hpcgen cancel {' '.join(map(str, jobs))}` ends it.")
        return 130
    if failures := [record for record in records if record.state != "done"]:
        print(reports.as_table(failures[:10]), end="", file=sys.stderr)
        if failures[10:]:
            print(f"and {len(failures) - 10} more", file=sys.stderr)
    return watching.exit_status(records)
