"""From a job and its options to a plan: the steps that every command shares."""

from collections.abc import Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, in_order, refusal
from hpcgen.model import Plan
from hpcgen.resolve.planning import Mode, resolve
from hpcgen.resolve.submit_only import ONLY_SUBMIT
from hpcgen.spec.bases import with_bases
from hpcgen.spec.documents import MARKS_OF_PROFILE, Document
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.spec.profiles import Profile
from hpcgen.spec.user_defaults import with_user_defaults
from hpcgen.templating import site_header


class Planned(NamedTuple):
    plan: Plan
    notes: list[Diagnostic]


def naming_profile(job: Document, settings: Sequence[Document]) -> Document:
    """The layer whose `profile` counts."""
    return next((layer for layer in reversed(with_bases([job, *settings])) if "profile" in layer.data), job)


def require_standalone(planned: Planned) -> None:
    """Refuses a job that only `submit` can make whole."""
    if needs := [found._replace(severity="error") for found in planned.notes if found.kind == ONLY_SUBMIT]:
        raise HpcgenError(*needs)


def plan_job(
    job: Document,
    profile: str | Profile | None = None,
    settings: Sequence[Document] = (),
    arguments: Sequence[str] = (),
    *,
    force: bool = False,
    detached: bool = False,
    interactive: bool = False,
    bases: Sequence[Document] = (),
    user_defaults: Document | None = None,
) -> Planned:
    """Raises `HpcgenError` with every finding if the job is refused. A `detached` plan has no user's defaults.

    `bases` go below those that the job names, and `user_defaults` take the place of the user's file.
    """
    report = Report(job.file, job.origins)
    if job.data.keys() & MARKS_OF_PROFILE and not job.data.keys() & {"command", "script"}:
        raise refusal("this is a profile, not a job", "Name it with `--profile`.", Origin(job.file), code="bad-value")
    try:
        layers = [*bases, *with_bases([job, *settings])]
        naming = naming_profile(layers[0], layers[1:])
        chosen = profile if isinstance(profile, Profile) else choose_profile(profile, naming, report)
        chosen = chosen if detached else with_user_defaults(chosen, user_defaults)
    except HpcgenError as error:
        raise HpcgenError(*in_order([*job.problems, *error.diagnostics])) from None
    template = site_header if chosen.templates else None
    mode = Mode(force, detached, interactive)
    plan = resolve(layers, chosen, arguments, report, mode, site_header=template)
    return Planned(plan, report.in_order())
