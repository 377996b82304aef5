"""`hpcgen check`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from hpcgen.checking import Found, check_file
from hpcgen.cli.options import ProfilesOption, SetOption
from hpcgen.cli.output import emit_json, report
from hpcgen.codes import CODES
from hpcgen.errors import Diagnostic, did_you_mean
from hpcgen.spec.documents import from_setting
from hpcgen.spec.fields import split_commas


def check(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Jobs, profiles or scripts; - for standard input.")
    ],
    profiles: ProfilesOption = None,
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
    named, others = list(dict.fromkeys(profiles or ())), tuple(files)
    # A fault of the profile would otherwise be told once for each file.
    distinct = dict.fromkeys(pair for file in files for pair in check_file(file, named, layers, others))
    findings = [(found, profile) for found, profile in distinct if found.code not in ignored]
    if as_json:
        emit_json([found.as_json() | {"profile": profile} for found, profile in findings])
    else:
        report(_with_profiles(findings) if named[1:] else (found for found, _ in findings), with_codes=True)
    if any(found.severity == "error" for found, _ in findings):
        raise typer.Exit(1)


def _with_profiles(findings: list[Found]) -> Iterator[Diagnostic]:
    """Each finding once, with the profiles for which it holds."""
    holds_for: dict[Diagnostic, list[str]] = {}
    for found, profile in findings:
        holds_for.setdefault(found, []).extend(filter(None, [profile]))
    for found, names in holds_for.items():
        yield found._replace(message=f"{found.message} [for {', '.join(names)}]") if names else found
