"""`hpcgen topology`."""

from typing import Annotated

import typer

from hpcgen.cli.output import emit_json, report
from hpcgen.topology.assume import with_cores
from hpcgen.topology.machine import read_machine
from hpcgen.topology.picture import describe, terminal
from hpcgen.topology.saved import as_json, read_topology


def topology(
    file: Annotated[
        str | None,
        typer.Argument(help="A saved `nvidia-smi topo -m` or `hpcgen topology --json`; - reads stdin."),
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, with null for what the source omits.")] = False,
) -> None:
    """Show which cores and memory are next to each GPU, on this machine or in a saved file."""
    found = read_machine() if file is None else read_topology(file)
    report(found.notes)
    if json:
        emit_json(as_json(found))
    else:
        console = terminal()
        console.print(describe(with_cores(found), console.width))
