"""Checks a profile by using it: a trial job goes through each queue, the directives and the templates."""

from hpcgen.admin.trials import trial_job
from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, in_order
from hpcgen.pipeline import plan_job
from hpcgen.resolve.limits import breaches
from hpcgen.resolve.shell_text import bash_complaint
from hpcgen.spec.documents import Document, from_mapping
from hpcgen.spec.profiles import Profile, profile_in
from hpcgen.spec.site import Site
from hpcgen.templating import write_script

_TRIAL = "<trial job>"


def check_profile(document: Document) -> list[Diagnostic]:
    """Every finding. It raises nothing for a faulty profile."""
    try:
        profile = profile_in(document)
    except HpcgenError as error:
        return list(error.diagnostics)
    report = Report(document.file, profile.document.origins)
    if complaint := bash_complaint(profile.site.setup):
        report.error("setup", f"bash cannot read its line {complaint[0]}: {complaint[1]}")
    for queue in profile.site.queues or [None]:
        try:
            _try_queue(profile, queue, report)
        except HpcgenError as error:
            report.extend(_in_profile(found, report) for found in error.diagnostics if found.severity == "error")
    return in_order(report.diagnostics)


def _try_queue(profile: Profile, queue: str | None, report: Report) -> None:
    job = from_mapping(trial_job(profile.site, queue, 1, 1) | {"command": "true"}, _TRIAL)
    if queue:  # or a refusal would have every other queue tried too
        keys = dict(profile.site) | {"queues": {queue: profile.site.queues[queue]}}
        profile = profile._replace(site=Site.model_construct(profile.site.model_fields_set, **keys))
    # It is forced, because only a real job can bring the keys that the site requires.
    plan = plan_job(job, profile, force=True).plan
    for breach in breaches(plan.request, profile.site, queue):
        message = f"even the smallest job is refused, unless it sets `{breach.key}`: {breach.message}"
        report.note(f"queues.{queue}" if queue else "defaults", message, "Check the defaults against the limits.")
    script = write_script(plan)
    if profile.templates and (complaint := bash_complaint(script)):
        line = "".join(script.splitlines()[complaint[0] - 1 : complaint[0]]).strip()
        report.error("templates", f"bash cannot read the script: {complaint[1]}", line and f"It stops at: {line}")


def _in_profile(found: Diagnostic, report: Report) -> Diagnostic:
    """The admin has never seen the trial job, so its faults are laid at the profile."""
    if found.origin != Origin(_TRIAL):
        return found
    key = "mpi" if found.key == "launcher" else ""
    message = f"a trial job is refused: {found.key}: {found.message}"
    return found._replace(message=message, remedy="" if key else found.remedy, origin=report.origin(key), key=key)
