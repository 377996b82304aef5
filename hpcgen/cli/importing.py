"""`hpcgen import`."""

from typing import Annotated

import typer

from hpcgen.cli.output import emit, report
from hpcgen.errors import HpcgenError, Origin, either
from hpcgen.files import display_name, read_bytes
from hpcgen.scripts.convert import importing
from hpcgen.scripts.source import DIALECTS
from hpcgen.spec.profiles import load_profile

_TITLES = either(dialect.scheduler.title for dialect in DIALECTS.values())


def import_script(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help=f"An {_TITLES} script, or - for standard input.")],
    profile: Annotated[
        str | None,
        typer.Option("--profile", "-p", metavar="SITE", help="The site that the script was written for."),
    ] = None,
) -> None:
    """Print a job file that asks for and does what a hand-written script does."""
    site = load_profile(profile, Origin("--profile")) if profile else None
    try:
        imported = importing.import_script(read_bytes(script), display_name(script), site)
    except HpcgenError as error:
        report(error.diagnostics, with_codes=True)
        raise typer.Exit(1) from None
    report(imported.notes, with_codes=True)
    emit(imported.job)
