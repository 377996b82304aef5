"""`hpcgen plan`."""

from pathlib import Path
from typing import Annotated

import typer

from hpcgen.cli.options import ForceOption, JobArgument, ProfileOption, SetOption, load_plan
from hpcgen.cli.output import emit, emit_json, report
from hpcgen.preview.drawing import as_svg, draw
from hpcgen.preview.placement import as_json, preview
from hpcgen.resolve.read_back import as_submitted
from hpcgen.results import readers, write_whole
from hpcgen.topology.picture import terminal


def plan(
    context: typer.Context,
    job: JobArgument,
    profile: ProfileOption = None,
    settings: SetOption = None,
    topology: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The node: a saved `nvidia-smi topo -m` or `hpcgen topology --json`."),
    ] = None,
    svg: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the picture; - prints only it.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    force: ForceOption = False,
) -> None:
    """Show what a job will request, and each rank's GPU and cores."""
    prints_svg = str(svg) == "-"
    if job == topology == "-":
        raise typer.BadParameter("the job already comes from standard input", param_hint="--topology")
    if json and prints_svg:
        raise typer.BadParameter("name a file, since --json takes standard output", param_hint="--svg")
    shown = preview(as_submitted(load_plan(job, profile, settings, context.obj, force)), topology)
    report(shown.notes)
    if prints_svg:
        emit(as_svg(shown))
        return
    if svg:
        write_whole(svg, as_svg(shown), allowed=readers(shown.plan.sources, svg.resolve().parent))
    if json:
        emit_json(as_json(shown))
    else:
        console = terminal()
        console.print(draw(shown, console.width))
