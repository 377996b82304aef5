"""`hpcgen profile list`, `show`, `probe` and `test`."""

from pathlib import Path
from typing import Annotated

import typer

from hpcgen.admin.showing import show
from hpcgen.cli.options import ProfilesOption
from hpcgen.cli.output import emit, report
from hpcgen.errors import HpcgenError, Report, either, printable, refusal
from hpcgen.schedulers import optional_part
from hpcgen.spec.documents import Document
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.spec.profile_files import available_profiles, is_built_in
from hpcgen.spec.profiles import load_profile
from hpcgen.spec.schedulers import BATCH_SYSTEMS, scheduler_here
from hpcgen.spec.user_defaults import with_user_defaults

_COLUMNS = ("Name", "Scheduler", "Description", "Status", "File")

app = typer.Typer(help="List, show, draft or test site profiles.", no_args_is_help=True)


@app.command("list")
def list_profiles() -> None:
    """List the profiles on the search path, and how far each has been tested."""
    from hpcgen.topology.picture import filled_table, terminal

    rows = []
    for name, file in available_profiles().items():
        try:
            profile = load_profile(name, as_parent=True)
            cells = [profile.scheduler or "any", profile.site.description or "", profile.site.status or ""]
        except HpcgenError:
            cells = ["", "", "faulty: `hpcgen check` on the file says why"]
        rows.append([*map(printable, (name, *cells, "" if is_built_in(file) else file))])
    console = terminal()
    if not console.is_terminal:  # one line for each, for grep
        console.width = 1 << 12
    console.print(filled_table(dict(zip(_COLUMNS, zip(*rows, strict=True), strict=True))))


@app.command("show")
def show_profile(
    site: Annotated[str | None, typer.Argument(help="A name or a path. Default: the profile that jobs get.")] = None,
) -> None:
    """Print a profile merged with its parents, and the file and line that set each value."""
    notes = Report()
    profile = load_profile(site, as_parent=True) if site else choose_profile(None, Document({}, {}), notes)
    report(notes.diagnostics)
    emit(show(with_user_defaults(profile) if profile.scheduler else profile))


@app.command("probe")
def probe() -> None:
    """Print a profile for the cluster that this machine submits to. It submits nothing."""
    if not (scheduler := scheduler_here()):
        submitters = either(each.submitter for each in BATCH_SYSTEMS)
        raise refusal(f"there is no {submitters} on PATH", "Run this on a login node of the cluster.")
    if not (module := optional_part(scheduler.name, "probe")):
        raise refusal(f"hpcgen cannot probe {scheduler.title}", f"Start a profile with `extends: {scheduler.name}`.")
    emit(module.probe())


@app.command("test")
def compare_with_goldens(
    folder: Annotated[
        Path | None, typer.Argument(help="The sample jobs. Default: tests/ beside the profile.", show_default=False)
    ] = None,
    profiles: ProfilesOption = None,
    update: Annotated[bool, typer.Option("--update", help="Rewrite the golden files that differ.")] = False,
    whole: Annotated[bool, typer.Option("--whole", help="Compare whole scripts, not only headers.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Also hold the profile against this cluster.")] = False,
) -> None:
    """Compare what sample jobs give with the golden files beside them. It submits nothing."""
    from hpcgen.cli.profile_test import run_tests

    if not run_tests(folder, profiles or [], update=update, whole=whole, live=live):
        raise typer.Exit(1)
