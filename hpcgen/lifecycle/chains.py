"""Several jobs at once: all are checked before the first is submitted."""

import graphlib
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, note
from hpcgen.lifecycle import snapshots, submissions
from hpcgen.lifecycle.dependencies import awaiting, check_link, with_awaited_jobs
from hpcgen.lifecycle.entries import Entry, Wanted, record
from hpcgen.lifecycle.interruption import deferred_signals
from hpcgen.lifecycle.sending import Submitted, make_log_folders, submit
from hpcgen.model import Plan, Snapshot
from hpcgen.pipeline import plan_job
from hpcgen.resolve.header import with_header
from hpcgen.schedulers.client import client_for
from hpcgen.spec.bases import with_bases
from hpcgen.spec.documents import Document
from hpcgen.spec.ids import JobId
from hpcgen.templating import write_script


class Batch:
    """Making one checks every job, and raises with the findings of all."""

    def __init__(self, jobs: Sequence[Wanted], *, chain: bool = False, unread: Sequence[Diagnostic] = ()) -> None:
        self._chain, self._findings = chain, Report()
        self._findings.extend(unread)
        self.entries: list[Entry] = []
        for wanted in jobs:
            try:
                self.entries.append(self._planned(wanted))
            except HpcgenError as error:
                self._findings.extend(error.diagnostics)
        self._has_all = not self._findings.failed
        if len({entry.plan.scheduler.name for entry in self.entries}) > 1:
            self._findings.error("conflict", "", "these jobs are for different schedulers", "Name one profile with -p.")
        files = [os.path.realpath(each.wanted.known_as or each.wanted.document.file) for each in self.entries]
        self.entries = [self._linked(position, files) for position in range(len(self.entries))]
        self._order = self._in_order_of_need()
        self._checkout = self._survey()
        self._findings.raise_errors()
        self.notes = self._findings.in_order()
        self.client = client_for(self.entries[0].plan.profile)

    def _planned(self, wanted: Wanted) -> Entry:
        earlier = wanted.earlier
        layers = [wanted.document, *wanted.settings]
        layers = [*(base.document() for base in earlier.bases), *layers] if earlier else with_bases(layers)
        own = len(layers) - len(wanted.settings) - 1
        bases, file, settings = layers[:own], layers[own], layers[own + 1 :]
        defaults = (earlier.defaults.document() if earlier.defaults else Document({}, {})) if earlier else None
        plan, notes = plan_job(
            file,
            wanted.profile,
            [*settings, *wanted.overrides],
            wanted.arguments,
            force=wanted.force,
            bases=bases,
            user_defaults=defaults,
        )
        self._findings.extend(found for found in notes if not found.mended_by_submit and not (earlier and found.kind))
        if earlier and plan.array:
            plan = with_header(plan._replace(array=plan.array._replace(lowest=earlier.lowest)), Report())
        entry = Entry(wanted, plan._replace(recorded=True), bases, file, settings)
        _note_variables(plan, report := entry.report)
        if not wanted.force and plan.job.after.jobs:
            entry = entry._replace(plan=with_awaited_jobs(entry.plan, report))
        write_script(entry.plan)
        self._findings.extend(report.diagnostics)
        return entry

    def _linked(self, position: int, files: Sequence[str]) -> Entry:
        entry, report = self.entries[position], self.entries[position].report
        awaits = [("ok", position - 1)] if self._chain and position else []
        for kind, file in entry.plan.awaited_files:
            if files.count(real := os.path.realpath(file)) == 1:
                awaits.append((kind, files.index(real)))
            elif real in files:
                report.error("conflict", "after", f"{file} is submitted more than once", "Submit it once.")
            elif self._has_all:
                remedy = (
                    "Name that file too, or give its job's id with `--set after=ID`. `--set after=null` waits for none."
                )
                report.error("unknown-job", "after", f"{file} is not among the files of this `submit`", remedy)
        for kind, other in awaits:
            force, is_part = entry.wanted.force, bool(entry.wanted.earlier)
            check_link(entry.plan, kind, self.entries[other].plan, report, force=force, is_part=is_part)
        self._findings.extend(report.diagnostics)
        return entry._replace(awaits=awaits)

    def _in_order_of_need(self) -> list[int]:
        sorter = graphlib.TopologicalSorter({at: [other for _, other in e.awaits] for at, e in enumerate(self.entries)})
        try:
            return list(sorter.static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(self.entries[position].wanted.document.file for position in error.args[1])
            self._findings.error("conflict", "after", f"these jobs would wait for each other: {circle}")
            return []

    def _survey(self) -> snapshots.Checkout | None:
        checkout = None
        for entry in (entry for entry in self.entries if entry.plan.job.snapshot):
            with (report := entry.report).at("bad-value", "snapshot"):
                if folder := entry.wanted.snapshot:
                    snapshots.reopen(folder)
                else:
                    checkout = checkout or snapshots.survey()
            self._findings.extend(report.diagnostics)
            if report.failed:
                break
        return checkout

    def _snapshots(self) -> dict[int, Snapshot]:
        """By position, for the jobs that run in one."""
        entries = {position: entry for position, entry in enumerate(self.entries) if entry.plan.job.snapshot}
        needed = {position: _snapshots_needed(entry) for position, entry in entries.items()}
        text = "\n".join(str(layer.data) for entry in entries.values() for layer in entry.layers)
        with (report := Report()).at("bad-value", "snapshot"):
            new = snapshots.take(self._checkout, text.replace("\\n", "\n")) if self._checkout else ""
            folders = {position: entry.wanted.snapshot or new for position, entry in entries.items()}
            for position, entry in entries.items():
                in_batch = [folders[other] for _, other in entry.awaits if other in folders]
                snapshots.await_results(folders[position], [*needed[position], *in_batch])
            return {position: snapshots.reopen(folder) for position, folder in folders.items()}
        raise HpcgenError(*report.diagnostics)

    def submit(
        self, on_progress: Callable[[Diagnostic], object], on_success: Callable[[Sequence[JobId]], object]
    ) -> list[Submitted]:
        """However it ends, the jobs that exist have been named: to a callback, or in the error."""
        for entry in self.entries:
            make_log_folders(entry.plan)
        copies = self._snapshots()
        done: dict[int, Submitted] = {}
        with deferred_signals() as signals:
            try:
                for position in self._order:
                    entry = self.entries[position]
                    origin = Origin(entry.wanted.document.file)
                    plan = self._final_plan(entry, done, copies.get(position))
                    started, done[position] = time.time(), submit(plan)
                    if problem := record(entry, plan, done[position].id, started):
                        on_progress(problem)
                    if signals:
                        raise KeyboardInterrupt
                    if len(self.entries) > 1:  # SIGKILL would leave no other chance
                        on_progress(note(f"submitted as job {done[position].id}", origin=origin))
                on_success([done[position].id for position in sorted(done)])
            except (HpcgenError, KeyboardInterrupt, OSError) as error:
                found = (
                    error.diagnostics if isinstance(error, HpcgenError) else [Diagnostic(str(error) or "interrupted")]
                )
                reasons = [reason._replace(origin=reason.origin or origin) for reason in found]
                raise HpcgenError(*reasons, *self._what_exists(done)) from None
        if signals:
            signal.raise_signal(signals[0])
        return [done[position] for position in sorted(done)]

    def _final_plan(self, entry: Entry, done: Mapping[int, Submitted], snapshot: Snapshot | None) -> Plan:
        plan = entry.plan
        for kind, other in entry.awaits:
            plan = awaiting(plan, kind, done[other].id, self.entries[other].plan)
        return plan._replace(snapshot=snapshot)

    def _what_exists(self, done: Mapping[int, Submitted]) -> list[Diagnostic]:
        if not done:
            return []
        ids = [sent.id for sent in done.values()]
        named = ", ".join(f"{sent.id} ({self.entries[at].wanted.document.file})" for at, sent in done.items())
        remedy = f"`hpcgen cancel {' '.join(map(str, ids))}` ends them."
        if self._chain and len(ids) < len(self.entries):
            remedy += f" To go on instead, submit the next file with `--set after={ids[-1]}`."
        return [note(f"these jobs exist: {named}", remedy)]


def _snapshots_needed(entry: Entry) -> list[str]:
    known = (submissions.find(entry.plan.scheduler, job) for job in entry.plan.job.after.jobs)
    return [*entry.wanted.builds_on, *(found[0].snapshot for found in known if found and found[0].snapshot)]


def _note_variables(plan: Plan, report: Report) -> None:
    client = client_for(plan.profile)
    for name, option in client.withheld(plan).items():
        message = f"{name} is set here, and is ignored: the script counts on its own {option}"
        report.note("inherited-variable", "", message)
    for name, option in client.overridden(plan).items():
        message = f"{name} is set here, and {plan.scheduler.submitter} prefers it to the job's {option}"
        report.note("inherited-variable", "", message, "Unset it.")
