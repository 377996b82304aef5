"""From a job and its options to a plan: the steps that every command shares."""

from collections.abc import Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, in_order, refusal
from hpcgen.model import Plan
from hpcgen.resolve.planning import resolve
from hpcgen.spec.documents import Document
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.spec.profiles import Profile
from hpcgen.spec.user_defaults import with_user_defaults
from hpcgen.templating import site_header


class Planned(NamedTuple):
    plan: Plan
    notes: list[Diagnostic]


def naming_profile(job: Document, settings: Sequence[Document]) -> Document:
    """The layer whose `profile` counts."""
    return next((layer for layer in reversed(settings) if "profile" in layer.data), job)


def plan_job(
    job: Document,
    profile: str | Profile | None = None,
    settings: Sequence[Document] = (),
    arguments: Sequence[str] = (),
    *,
    force: bool = False,
    detached: bool = False,
) -> Planned:
    """Raises `HpcgenError` with every finding if the job is refused. A `detached` plan has no user's defaults."""
    report = Report(job.file, job.origins)
    if job.data.keys() & {"extends", "queues", "node_types"} and not job.data.keys() & {"command", "script"}:
        raise refusal("this is a profile, not a job", "Name it with `--profile`.", Origin(job.file), code="bad-value")
    try:
        naming = naming_profile(job, settings)
        chosen = profile if isinstance(profile, Profile) else choose_profile(profile, naming, report)
        chosen = chosen if detached else with_user_defaults(chosen)
    except HpcgenError as error:
        raise HpcgenError(*in_order([*job.problems, *error.diagnostics])) from None
    template = site_header if chosen.templates else None
    plan = resolve([job, *settings], chosen, arguments, report, force=force, detached=detached, site_header=template)
    return Planned(plan, report.in_order())
