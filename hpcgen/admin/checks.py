"""Checks a profile by using it: a trial job goes through each queue, the directives and the templates."""

import dataclasses
import os
import re

from hpcgen.admin.template_checks import check_templates, template_lines
from hpcgen.admin.trials import trial_job
from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, in_order
from hpcgen.model import Plan
from hpcgen.pipeline import plan_job
from hpcgen.resolve.limits import breaches
from hpcgen.resolve.read_back import unknown_options, unknown_raw_options
from hpcgen.resolve.shell_text import bash_complaint
from hpcgen.schedulers import scheduler_named
from hpcgen.spec.documents import Document, from_mapping, read_document
from hpcgen.spec.fields import split_commas
from hpcgen.spec.profiles import Profile, profile_in
from hpcgen.spec.site import Site
from hpcgen.templating import write_script
from hpcgen.templating.site_templates import site_templates

_TRIAL = "<trial job>"
_OF_TEMPLATES = ("dead-directive", "misspelt-directive", "foreign-directive")


def check_profile(document: Document) -> list[Diagnostic]:
    """Every finding. It raises nothing for a faulty profile."""
    try:
        profile = profile_in(document)
    except HpcgenError as error:
        return list(error.diagnostics)
    report = Report(document.file, profile.document.origins)
    if complaint := bash_complaint(profile.site.setup):
        report.error("bad-shell", "setup", f"bash cannot read its line {complaint[0]}: {complaint[1]}")
    faults = check_templates(profile.templates) if profile.templates else []
    report.extend(faults)
    if any(fault.severity == "error" for fault in faults):  # each trial would find them again, in other words
        profile = dataclasses.replace(profile, templates=())
    if profile.scheduler:
        _note_open_walltime(profile, report)
        _note_dropped_requirements(profile, report)
        _note_unknown_options(profile, report)
        for queue in profile.site.queues or [None]:
            try:
                _try_queue(profile, queue, report)
            except HpcgenError as error:
                report.extend(_in_profile(found, report) for found in error.diagnostics if found.severity == "error")
    return in_order(report.diagnostics)


def _note_open_walltime(profile: Profile, report: Report) -> None:
    site, limits = profile.site, {}
    for queue in site.queues or [None]:
        rules = site.rules_for(queue)
        if "walltime" in rules.require or profile.defaults[queue].data.get("walltime"):
            continue
        for name in (name for name in ("max_walltime", "max_walltime_by_nodes") if getattr(rules, name)):
            key = f"queues.{queue}.{name}" if queue and name in site.queues[queue].model_fields_set else name
            # A built-in profile's limits are its scheduler's own.
            if (origin := report.origin(key)) and origin.file not in profile.built_in:
                limits[queue] = key
    if limits:
        where = f" in {', '.join(f'`{queue}`' for queue in limits)}" if site.queues else ""
        message = f"a job may give no `walltime`{where}, and then has the scheduler's limit and not this one"
        remedy = "Add `walltime` to `require`, or give it a value under `defaults`."
        report.note("open-walltime", next(iter(limits.values())), message, remedy)


def _note_dropped_requirements(profile: Profile, report: Report) -> None:
    """A list replaces its parent's, which is easy to overlook where the parent is the site's policy."""
    for file in profile.files[1:] if profile.site.require else ():
        listed = read_document(file).data.get("require") if os.path.isfile(file) else None
        keys = split_commas(listed) if isinstance(listed, str) else listed or ()
        if dropped := [key for key in keys if key not in profile.site.require]:
            message = f"this replaces the list in {file}, so {', '.join(dropped)} is no longer required"
            report.note("overridden", "require", message, "To keep it, list it here too.")


def _note_unknown_options(profile: Profile, report: Report) -> None:
    scheduler = scheduler_named(profile.scheduler)
    report.extend(
        unknown_raw_options(scheduler, profile.site.settings.directives, f"{scheduler.name}.directives", report)
    )
    for file, lines in template_lines(profile.templates).items() if profile.templates else ():
        # In every branch, as far as the option's name is written out.
        found = (re.search(rf"(?:^|\}}){scheduler.prefix}\s+-[\w-]+(?=[\s=]|$)", line) for line in lines)
        numbered = ((f"{each[0].lstrip('}')} x", Origin(file, at)) for at, each in enumerate(found, 1) if each)
        report.extend(unknown_options(scheduler.name, numbered))


def _try_queue(profile: Profile, queue: str | None, report: Report) -> None:
    job = from_mapping(trial_job(profile.site, queue, 1, 1) | {"command": "true"}, _TRIAL)
    if queue:  # or a refusal would have every other queue tried too
        keys = dict(profile.site) | {"queues": {queue: profile.site.queues[queue]}}
        profile = dataclasses.replace(profile, site=Site.model_construct(profile.site.model_fields_set, **keys))
    # It is forced, because only a real job can bring the keys that the site requires.
    plan, notes = plan_job(job, profile, force=True, detached=True)
    report.extend(found for found in notes if found.code in _OF_TEMPLATES)
    for breach in breaches(plan.request, profile.site, queue):
        message = f"even the smallest job is refused, unless it sets `{breach.key}`: {breach.message}"
        key = f"queues.{queue}" if queue else "defaults"
        report.note("site-limit", key, message, "Check the defaults against the limits.")
    script = write_script(plan)
    if profile.templates and bash_complaint(script):
        _blame_template(plan, report)


def _blame_template(plan: Plan, report: Report) -> None:
    """The parents' templates are tried first, so that the fault is laid at the one that brings it."""
    folders = plan.profile.templates
    for start in reversed(range(len(folders))):
        script = write_script(plan._replace(profile=dataclasses.replace(plan.profile, templates=folders[start:])))
        if complaint := bash_complaint(script):
            line = "".join(script.splitlines()[complaint[0] - 1 : complaint[0]]).strip()
            origin = site_templates(folders[start:]).origin_of(line, within=folders[start])
            message, remedy = f"bash cannot read the script: {complaint[1]}", line and f"It stops at: {line}"
            report.extend([Diagnostic(message, remedy, origin, "templates", code="bad-template")])
            return


def _in_profile(found: Diagnostic, report: Report) -> Diagnostic:
    """The admin has never seen the trial job, so its faults are laid at the profile."""
    if found.origin != Origin(_TRIAL):
        return found
    key = "mpi" if found.key == "launcher" else ""
    message = f"a trial job is refused: {found.key}: {found.message}"
    return found._replace(message=message, remedy="" if key else found.remedy, origin=report.origin(key), key=key)
