"""The keys that only `submit` can honour: `snapshot`, and files in `after`."""

import os

from hpcgen.errors import Report
from hpcgen.model import Plan

ONLY_SUBMIT = "only submit"


def set_aside_for_submit(plan: Plan, report: Report) -> Plan:
    """Takes the files out of `after`. A path is relative to the file that holds it."""
    job = plan.job
    if job.snapshot:
        _check_snapshot(plan, report)
    if job.after.each and not (job.array or job.sweep or job.directives):
        report.error("conflict", "after.each", "this job has no elements to start one by one", "Use `ok`.")
    elif job.after.each and job.farm:
        report.error("conflict", "after.each", "a farm starts as one job", "Use `ok`.")
    if not any(id.is_file for id in job.after.jobs):
        return plan
    files = []
    for kind, id in ((kind, id) for kind, ids in job.after for id in ids if id.is_file):
        origin = report.origin(f"after.{kind}")
        files.append((kind, os.path.join(os.path.dirname(origin.file) if origin else "", id.job)))
        message = f"only `submit` can have the job wait for {id.job}"
        remedy = "Give it both files. For a script of its own, use `--set after=ID` or `--set after=null`."
        report.note("unsupported", f"after.{kind}", message, remedy, kind=ONLY_SUBMIT, mended_by_submit=True)
    after = job.after.model_copy(update={kind: tuple(id for id in ids if not id.is_file) for kind, ids in job.after})
    return plan._replace(job=job.model_copy(update={"after": after}), awaited_files=tuple(files))


def _check_snapshot(plan: Plan, report: Report) -> None:
    job = plan.job
    message, remedy = "only `submit` makes the copy", "Use `hpcgen submit`, or `--set snapshot=false`."
    report.note("unsupported", "snapshot", message, remedy, kind=ONLY_SUBMIT, mended_by_submit=True)
    remedy = "Use a relative path, or $HPCGEN_SNAPSHOT, which is the copy's root."
    command = job.command if isinstance(job.command, str) else " ".join(job.command or ())
    texts = {"workdir": job.workdir or "", "setup": job.setup, "command": command, "script": job.script}
    ways_out = ("HPCGEN_SUBMIT_DIR", *([] if plan.detached or os.getcwd() == os.sep else [os.getcwd()]))
    for key, text in texts.items():
        if any(way in text for way in ways_out):
            say = report.error if key == "workdir" else report.note
            say("conflict", key, "this path leads out of the snapshot, to files that may have been edited", remedy)
