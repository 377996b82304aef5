"""`hpcgen check`."""

from typing import Annotated

import typer

from hpcgen.checking import check_file
from hpcgen.cli.options import ProfileOption, SetOption
from hpcgen.cli.output import emit_json, report
from hpcgen.errors import did_you_mean
from hpcgen.scripts.lint.codes import CODES
from hpcgen.spec.documents import from_setting
from hpcgen.spec.fields import split_commas


def check(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Jobs, profiles or scripts; - for standard input.")
    ],
    profile: ProfileOption = None,
    settings: SetOption = None,
    ignore: Annotated[
        list[str] | None, typer.Option("--ignore", metavar="CODE", help="Leave out the findings with this code.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Find the mistakes in jobs, profiles and hand-written scripts. The status is 1 if there is an error."""
    ignored = {code for listed in ignore or () for code in split_commas(listed)}
    for code in sorted(ignored - CODES):
        message = f"no finding has the code `{code}`. {did_you_mean(code, CODES)}"
        raise typer.BadParameter(message, param_hint="--ignore")
    layers = [from_setting(setting) for setting in settings or ()]
    # A fault of the profile would otherwise be told once for each file.
    distinct = dict.fromkeys(found for file in files for found in check_file(file, profile, layers))
    findings = [found for found in distinct if found.code not in ignored]
    if as_json:
        emit_json([found.as_json() for found in findings])
    else:
        report(findings)
    if any(found.severity == "error" for found in findings):
        raise typer.Exit(1)
