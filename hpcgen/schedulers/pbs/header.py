"""The `#PBS` directives for a plan."""

import os
import re

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan
from hpcgen.names import file_stem
from hpcgen.schedulers.pbs import logs
from hpcgen.schedulers.pbs.resources import resources

MAX_NAME = 230
_LONGEST_STEM = 200  # a job that submits itself again adds to its name


def directives(plan: Plan, report: Report) -> list[Directive]:
    job, settings = plan.job, plan.settings
    named = (
        ("-N", _name(plan, report), "name"),
        ("-q", _queue(plan, report), "reservation" if job.reservation else "queue"),
        (f"-{settings.account_option}", job.account, "account"),
        (f"-l {settings.qos_resource}", settings.qos_resource and plan.qos, "qos"),
        ("-l walltime", job.walltime and _clock(job.walltime), "walltime"),
    )
    header = [Directive(option, value, key) for option, value, key in named if value]
    if plan.qos and not settings.qos_resource:
        remedy = "If the site has a resource for it, set `pbs.qos_resource` in the profile."
        report.note("ignored-key", "qos", "ignored, since PBS has no QOS", remedy)
    header += resources(plan, report) + _array(plan, report) + _dependency(plan, report)
    return [*header, *logs.directives(plan), *_mail(plan, report), Directive("-W umask", _umask(plan))]


def legal_name(name: str) -> str:
    """It also starts the default log's name."""
    return re.sub(r"[^\w.+-]+", "_", file_stem(name), flags=re.ASCII)[:_LONGEST_STEM]


def _name(plan: Plan, report: Report) -> str:
    if (name := legal_name(plan.name)) != plan.name and plan.job.name:
        message = f"PBS takes only letters, digits and _ . + - in a name, so it lists the job as `{name}`"
        report.note("approximated", "name", message, kind="legal name")
    return name


def _queue(plan: Plan, report: Report) -> str | None:
    if plan.job.reservation:  # which is a queue of its own
        return plan.job.reservation
    first, _, others = (plan.queue or "").partition(",")
    if others:
        report.note("approximated", "queue", f"PBS takes one queue, so the job goes to `{first}`")
    return first


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _umask(plan: Plan) -> str:
    """PBS's own is 077, where other schedulers pass on the submitter's."""
    if plan.detached:
        return "0022"
    os.umask(mask := os.umask(0o077))
    return f"{mask:04o}"


def _array(plan: Plan, report: Report) -> list[Directive]:
    if not (array := plan.array):
        return []
    key = "sweep" if plan.job.sweep else "array"
    if not plan.settings.arrays:
        remedy = "Write a script for each value with `render --vary`, and submit those."
        report.error("unsupported", key, "this site takes no array jobs", remedy)
    if plan.job.checkpoint and plan.job.checkpoint.requeue:
        message = "an element goes on as a job of its own, so to jobs that wait for this array it has failed"
        report.note("approximated", "checkpoint.requeue", message)
    span = array.spans[0]
    if array.spans[1:]:
        span = range(array.size)
        message = "PBS takes one range, so its job lists and log names count these elements from 0"
        report.note("index-shift", key, message)
    # PBS refuses a range that ends where it starts.
    last, step = (span[-1], span.step) if len(span) > 1 else (span[0] + 1, 2)
    return [Directive("-J", f"{span[0]}-{last}" + f":{step}" * (step > 1) + f"%{array.at_once}" * bool(array.at_once))]


def is_array(job: str) -> bool:
    return "[]" in job


def _dependency(plan: Plan, report: Report) -> list[Directive]:
    after = plan.job.after
    # An array's status is that of its last element to end, so the script itself looks at how one has ended.
    awaited = {
        "afterok": [id.job for id in after.ok],
        "afternotok": [id.job for id in after.failed if not is_array(id.job)],
        "afterany": [id.job for id in (*after.any, *after.each)] + [id.job for id in after.failed if is_array(id.job)],
    }
    for job in (id.job for id in after.jobs if id.job.isdecimal()):
        message = f"if job {job} is an array, PBS deletes this one without a word"
        remedy = "Give the id as qsub printed it, with any `[]`."
        report.note("approximated", "after", message, remedy, mended_by_submit=True)
    waits = ",".join(":".join([word, *ids]) for word, ids in awaited.items() if ids)
    return [Directive("-W depend", waits)] if waits else []


def _mail(plan: Plan, report: Report) -> list[Directive]:
    if not (mail := plan.job.mail):
        return []
    if "fail" in mail.when and "end" not in mail.when:
        message = "PBS cannot mail only on failure, so it mails however the job ends"
        report.note("approximated", "mail.when", message)
    ends = bool({"end", "fail"} & {*mail.when})
    events = "a" * ends + "b" * ("begin" in mail.when) + "e" * ends
    return [*[Directive("-M", mail.to, "mail.to")] * bool(mail.to), Directive("-m", events or "n")]
