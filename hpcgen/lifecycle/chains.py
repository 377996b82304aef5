"""Several jobs at once: all are checked before the first is submitted."""

import signal
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, note
from hpcgen.lifecycle.interruption import deferred_signals
from hpcgen.lifecycle.sending import Submitted, make_log_folders, submit
from hpcgen.lifecycle.watching import in_queue
from hpcgen.model import Plan
from hpcgen.pipeline import plan_job
from hpcgen.resolve.header import with_header
from hpcgen.resolve.sweeps import check_header_keeps
from hpcgen.schedulers.client import client_for
from hpcgen.spec.documents import Document, read_document
from hpcgen.spec.ids import JobId
from hpcgen.templating import write_script

_NOT_YET = JobId("the-job-before")


class Entry(NamedTuple):
    document: Document
    plan: Plan
    script: str


class Batch:
    """Making one checks every file, and raises with the findings of all."""

    def __init__(
        self,
        files: Sequence[str],
        profile: str | None,
        settings: Sequence[Document],
        arguments: Sequence[str],
        *,
        force: bool,
        chain: bool,
    ) -> None:
        self._force, self._chain = force, chain
        self.entries: list[Entry] = []
        findings = Report()
        for position, file in enumerate(files):
            try:
                document = read_document(file)
                plan, notes = plan_job(document, profile, settings, arguments, force=force)
                findings.extend(found for found in notes if not found.mended_by_submit)
                findings.extend(self._add(document, plan, follows=chain and position > 0))
            except HpcgenError as error:
                findings.extend(error.diagnostics)
        if len({entry.plan.scheduler.name for entry in self.entries}) > 1:
            findings.error("conflict", "", "these jobs are for different schedulers", "Name one profile with -p.")
        clusters = [entry.plan.scheduler.cluster(entry.plan) or "" for entry in self.entries]
        if chain and not force and clusters[1:] and (len(set(clusters)) > 1 or "," in clusters[0]):
            remedy = "Send all to one cluster. In a federation, use --force."
            findings.error(
                "conflict", "", "these jobs may go to different clusters, where one cannot wait for another", remedy
            )
        findings.raise_errors()
        self.notes = findings.in_order()
        self.client = client_for(self.entries[0].plan.profile)

    def _add(self, document: Document, plan: Plan, *, follows: bool) -> list[Diagnostic]:
        report, submitter = Report(document.file, document.origins), plan.scheduler.submitter
        client = client_for(plan.profile)
        for name, option in client.withheld(plan).items():
            report.note(
                "inherited-variable", "", f"{name} is set here, and is ignored: the script counts on its own {option}"
            )
        for name, option in client.overridden(plan).items():
            report.note(
                "inherited-variable",
                "",
                f"{name} is set here, and {submitter} prefers it to the job's {option}",
                "Unset it.",
            )
        if not self._force and plan.job.after.jobs:
            plan = _with_awaited_jobs(plan, report)
        if follows:
            check_header_keeps(_after(plan, _NOT_YET), kept := Report())
            if kept.failed:
                message = "a raw directive or `omit` takes the place of the chain's dependency"
                report.error("conflict", "", message, "Use `after` for the other jobs that this one waits for.")
        self.entries.append(Entry(document, plan, write_script(plan)))
        return report.diagnostics

    def submit(
        self, on_progress: Callable[[Diagnostic], object], on_success: Callable[[Sequence[JobId]], object]
    ) -> list[Submitted]:
        """However it ends, the jobs that exist have been named: to a callback, or in the error."""
        for entry in self.entries:
            make_log_folders(entry.plan)
        done: list[Submitted] = []
        with deferred_signals() as signals:
            try:
                for entry in self.entries:
                    origin, linked = Origin(entry.document.file), self._chain and done
                    done.append(submit(_after(entry.plan, done[-1].id)) if linked else submit(entry.plan, entry.script))
                    if signals:
                        raise KeyboardInterrupt
                    if len(self.entries) > 1:  # SIGKILL would leave no other chance
                        on_progress(note(f"submitted as job {done[-1].id}", origin=origin))
                on_success([sent.id for sent in done])
            except (HpcgenError, KeyboardInterrupt, OSError) as error:
                found = (
                    error.diagnostics if isinstance(error, HpcgenError) else [Diagnostic(str(error) or "interrupted")]
                )
                reasons = [reason._replace(origin=reason.origin or origin) for reason in found]
                raise HpcgenError(*reasons, *self._what_exists([sent.id for sent in done])) from None
        if signals:
            signal.raise_signal(signals[0])
        return done

    def _what_exists(self, ids: Sequence[JobId]) -> list[Diagnostic]:
        if not ids:
            return []
        named = ", ".join(f"{id} ({entry.document.file})" for id, entry in zip(ids, self.entries, strict=False))
        remedy = f"`hpcgen cancel {' '.join(map(str, ids))}` ends them."
        if self._chain and len(ids) < len(self.entries):
            remedy += f" To go on instead, submit the next file with `--set after={ids[-1]}`."
        return [note(f"these jobs exist: {named}", remedy)]


def _after(plan: Plan, previous: JobId) -> Plan:
    after = plan.job.after.model_copy(update={"ok": (*plan.job.after.ok, previous)})
    return with_header(plan._replace(job=plan.job.model_copy(update={"after": after})), Report())


def _with_awaited_jobs(plan: Plan, report: Report) -> Plan:
    """Asks the scheduler about the jobs in `after`. For one that it does not know, it might not wait."""
    cluster, client, after = plan.scheduler.cluster(plan), client_for(plan.profile), plan.job.after
    found = in_queue(client, [job._replace(cluster=job.cluster or cluster) for job in after.jobs])
    records = {job: found[job._replace(cluster=job.cluster or cluster)] for job in after.jobs}
    for job in (job for job in found if not found[job]):
        report.error(
            "unknown-job", "after", f"the scheduler knows no job {job}", "If it ended long ago, remove it here."
        )
    named = {job: client.as_awaited(job, known) for job, known in records.items() if known}
    after = after.model_copy(update={key: tuple(named.get(job, job) for job in jobs) for key, jobs in after})
    single = frozenset(job.job for job in named if not records[job][0].element)
    return with_header(plan._replace(job=plan.job.model_copy(update={"after": after}), single_jobs=single), Report())
