"""`hpcgen shell`."""

import sys

import typer

from hpcgen.cli.options import ForceOption, JobArgument, ProfileOption, SetOption
from hpcgen.cli.output import report
from hpcgen.errors import refusal
from hpcgen.lifecycle.interactive import open_shell, plan_shell
from hpcgen.spec.documents import from_setting, read_document


def shell(
    context: typer.Context,
    job: JobArgument,
    profile: ProfileOption = None,
    settings: SetOption = None,
    force: ForceOption = False,
) -> None:
    """Open a shell with a job's request, modules and variables, in which `launch` works."""
    layers = [from_setting(setting) for setting in settings or ()]
    plan, notes = plan_shell(read_document(job), profile, layers, context.obj, force=force)
    if not (sys.stdin and sys.stdin.isatty()):
        raise refusal("a shell needs a terminal", "To run commands without one, give the job a `script`.")
    report(notes)
    raise typer.Exit(open_shell(plan))
