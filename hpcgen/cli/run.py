"""`hpcgen run`."""

from typing import Annotated

import typer

from hpcgen.cli.options import ForceOption, JobArgument, ProfileOption, SetOption
from hpcgen.cli.output import report
from hpcgen.errors import Report
from hpcgen.pipeline import naming_profile, plan_job
from hpcgen.running import local_profile, run_here
from hpcgen.spec.documents import from_setting, read_document


def run(
    context: typer.Context,
    job: JobArgument,
    profile: ProfileOption = None,
    settings: SetOption = None,
    index: Annotated[int | None, typer.Option(metavar="N", help="The array or sweep element to run.")] = None,
    force: ForceOption = False,
) -> None:
    """Run a job on this machine, and return its status. Words after -- become its arguments."""
    document = read_document(job)
    layers = [from_setting(setting) for setting in settings or ()]
    naming = naming_profile(document, layers)
    choice = Report(naming.file, naming.origins)
    plan, notes = plan_job(document, local_profile(profile, naming, choice), layers, context.obj, force=force)
    report([*choice.diagnostics, *notes])
    raise typer.Exit(run_here(plan, index, Report(document.file, document.origins)))
