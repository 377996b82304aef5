"""What a job waits for: jobs that the scheduler has, and others of the same `submit`."""

from hpcgen.errors import Report
from hpcgen.lifecycle.submissions import find
from hpcgen.lifecycle.watching import in_queue
from hpcgen.model import Plan
from hpcgen.resolve.header import with_header
from hpcgen.resolve.sweeps import check_header_keeps
from hpcgen.schedulers.client import client_for
from hpcgen.spec.ids import JobId

_NOT_YET = JobId("the-job-before")


def awaiting(plan: Plan, kind: str, job: JobId, its_plan: Plan) -> Plan:
    after = plan.job.after.model_copy(update={kind: (*getattr(plan.job.after, kind), job)})
    if its_plan.array:
        plan = plan._replace(awaited_arrays=(*plan.awaited_arrays, (job.job, its_plan.array)))
    elif not its_plan.in_array:
        plan = plan._replace(single_jobs=plan.single_jobs | {job.job})
    return with_header(plan._replace(job=plan.job.model_copy(update={"after": after})), Report())


def check_link(plan: Plan, kind: str, other: Plan, report: Report, *, force: bool, is_part: bool) -> None:
    """Whether the one can wait for the other. Jobs that are submitted again may each be only part of an array."""
    check_header_keeps(awaiting(plan, kind, _NOT_YET, other), kept := Report())
    if kept.failed:
        message = "a raw directive or `omit` takes the place of the chain's dependency"
        report.error("conflict", "", message, "Use `after` for the other jobs that this one waits for.")
    cluster = plan.scheduler.cluster(plan) or ""
    if not force and (cluster != (other.scheduler.cluster(other) or "") or "," in cluster):
        message = "these jobs may go to different clusters, where one cannot wait for another"
        report.error("conflict", "", message, "Send all to one cluster. In a federation, use --force.")
    if plan.job.snapshot and not other.job.snapshot:
        message = f"{other.name} runs in the checkout, so this job sees only what that one writes in ignored folders"
        report.note("conflict", "snapshot", message, "Give both `snapshot: true`.")
    if kind == "each" and plan.array and not (other.array and (is_part or plan.array.has_indices_of(other.array))):
        theirs = f"has {other.array.spell()}" if other.array else "is no array"
        message = f"this job has the elements {plan.array.spell()}, and {other.name} {theirs}"
        report.error("conflict", "after.each", message, "Give both the same, or wait for all of it with `ok`.")


def with_awaited_jobs(plan: Plan, report: Report) -> Plan:
    """Asks the scheduler about the jobs in `after`. For one that it does not know, it might not wait."""
    cluster, client, after = plan.scheduler.cluster(plan), client_for(plan.profile), plan.job.after
    found = in_queue(client, [job._replace(cluster=job.cluster or cluster) for job in after.jobs])
    records = {job: found[job._replace(cluster=job.cluster or cluster)] for job in after.jobs}
    for job in (job for job in found if not found[job]):
        report.error(
            "unknown-job", "after", f"the scheduler knows no job {job}", "If it ended long ago, remove it here."
        )
    named = {job: client.as_awaited(job, known) for job, known in records.items() if known}
    single = frozenset(named[job].job for job in named if not records[job][0].element)
    arrays = []
    for job in (named[job] for job in after.each if job in named):
        if job.job in single:
            report.error("conflict", "after.each", f"job {job} is no array", "Wait for it with `ok`.")
        elif (known := find(plan.scheduler, job)) and (elements := known[0].elements):
            arrays.append((job.job, elements))
    after = after.model_copy(update={key: tuple(named.get(job, job) for job in jobs) for key, jobs in after})
    plan = plan._replace(job=plan.job.model_copy(update={"after": after}), single_jobs=single)
    return with_header(plan._replace(awaited_arrays=tuple(arrays)), Report())
