"""From a job and its options to a plan: the steps that every command shares."""

from collections.abc import Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, in_order, refusal
from hpcgen.model import Plan
from hpcgen.resolve.planning import resolve
from hpcgen.spec.documents import Document
from hpcgen.spec.profiles import Profile, choose_profile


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
) -> Planned:
    """Raises `HpcgenError` with every finding if the job is refused."""
    report = Report(job.file, job.origins)
    if job.data.keys() & {"extends", "queues", "node_types"} and not job.data.keys() & {"command", "script"}:
        raise refusal("this is a profile, not a job", "Name it with `--profile`.", Origin(job.file))
    try:
        naming = naming_profile(job, settings)
        chosen = profile if isinstance(profile, Profile) else choose_profile(profile, naming, report)
    except HpcgenError as error:
        raise HpcgenError(*in_order([*job.problems, *error.diagnostics])) from None
    plan = resolve([job, *settings], chosen, arguments, report, force=force)
    return Planned(plan, report.in_order())
