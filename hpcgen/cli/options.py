"""The options that every command which reads a job has."""

from collections.abc import Sequence
from typing import Annotated

import typer

from hpcgen.cli.output import report
from hpcgen.model import Plan
from hpcgen.pipeline import plan_job, require_standalone
from hpcgen.spec.documents import from_setting, read_document
from hpcgen.spec.profile_files import available_profiles


def _profile_names(incomplete: str) -> list[str]:
    return [name for name in available_profiles() if name.startswith(incomplete)]


JobArgument = Annotated[str, typer.Argument(metavar="JOB", help="The job file, or - for standard input.")]
ProfileOption = Annotated[
    str | None,
    typer.Option("--profile", "-p", metavar="SITE", help="A profile's name or path.", autocompletion=_profile_names),
]
ProfilesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--profile",
        "-p",
        metavar="SITE",
        help="A profile's name or path. Repeat it for several.",
        autocompletion=_profile_names,
    ),
]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a job key, like gpu.mode=shared.")
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Go on even if the job breaks a site's rule or looks mistaken.")
]


def load_plan(
    job: str,
    profile: str | None,
    settings: Sequence[str] | None,
    arguments: Sequence[str],
    force: bool,
    *,
    standalone: bool = False,
) -> Plan:
    """The job's plan, with its notes printed. A `standalone` one must need nothing of `submit`."""
    layers = [from_setting(setting) for setting in settings or ()]
    planned = plan_job(read_document(job), profile, layers, arguments, force=force)
    if standalone:
        require_standalone(planned)
    report(planned.notes)
    return planned.plan
