"""`hpcgen profile list`, `show` and `probe`."""

from typing import Annotated

import typer

from hpcgen.admin.showing import show
from hpcgen.cli.output import emit, report
from hpcgen.errors import HpcgenError, Report, printable, refusal
from hpcgen.schedulers import optional_part
from hpcgen.spec.documents import Document
from hpcgen.spec.profiles import available_profiles, choose_profile, is_built_in, load_profile
from hpcgen.spec.schedulers import BATCH_SYSTEMS, scheduler_here

_COLUMNS = ("Name", "Scheduler", "Description", "Status", "File")

app = typer.Typer(help="List, show or draft site profiles.", no_args_is_help=True)


@app.command("list")
def list_profiles() -> None:
    """List the profiles on the search path, and how far each has been tested."""
    from hpcgen.topology.picture import filled_table, terminal

    rows = []
    for name, file in available_profiles().items():
        try:
            profile = load_profile(name)
            cells = [profile.scheduler, profile.site.description or "", profile.site.status or ""]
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
    profile = load_profile(site) if site else choose_profile(None, Document({}, {}), notes)
    report(notes.diagnostics)
    emit(show(profile))


@app.command("probe")
def probe() -> None:
    """Print a profile for the cluster that this machine submits to. It submits nothing."""
    if not (scheduler := scheduler_here()):
        submitters = " or ".join(each.submitter for each in BATCH_SYSTEMS)
        raise refusal(f"there is no {submitters} on PATH", "Run this on a login node of the cluster.")
    if not (module := optional_part(scheduler.name, "probe")):
        raise refusal(f"hpcgen cannot probe {scheduler.title}", f"Start a profile with `extends: {scheduler.name}`.")
    emit(module.probe())
