"""`hpcgen render`."""

from pathlib import Path
from typing import Annotated

import typer

from hpcgen.cli.options import ForceOption, JobArgument, ProfileOption, SetOption, load_plan
from hpcgen.cli.output import emit
from hpcgen.results import readers, write_whole
from hpcgen.templating import write_script


def render(
    context: typer.Context,
    job: JobArgument,
    profile: ProfileOption = None,
    settings: SetOption = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file; with --vary, to a folder.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=A,B", help="Write a script for each value, or each combination of them."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Print a job's script. Words after -- become its arguments."""
    if vary:
        from hpcgen.cli.vary import write_variants

        if not output:
            raise typer.BadParameter("name a folder for the scripts with -o", param_hint="--vary")
        write_variants(job, profile, settings or [], context.obj, force, vary, output)
        return
    plan = load_plan(job, profile, settings, context.obj, force, standalone=True)
    if not output or str(output) == "-":
        emit(write_script(plan))
        return
    write_whole(output, write_script(plan), allowed=readers(plan.sources, output.resolve().parent), executable=True)
