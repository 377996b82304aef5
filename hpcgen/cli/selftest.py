"""`hpcgen selftest`."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from hpcgen.admin.selftest.display import display
from hpcgen.admin.selftest.findings import findings_of
from hpcgen.admin.selftest.job import plan_test
from hpcgen.admin.selftest.verdict import judge
from hpcgen.cli.options import ForceOption, ProfileOption, SetOption
from hpcgen.cli.output import emit, report
from hpcgen.errors import Origin, Report, counted, refusal
from hpcgen.lifecycle.sending import Submitted, submit
from hpcgen.lifecycle.watching import Poller, cancel, watch
from hpcgen.model import Plan
from hpcgen.pipeline import naming_profile
from hpcgen.schedulers.client import Client, Record, client_for
from hpcgen.spec.documents import Document, from_setting
from hpcgen.spec.ids import JobId
from hpcgen.spec.profile_choice import choose_profile
from hpcgen.templating import write_script
from hpcgen.topology.picture import terminal


def selftest(
    profile: ProfileOption = None,
    settings: SetOption = None,
    render: Annotated[bool, typer.Option("--render", help="Print the test job's script, and submit nothing.")] = False,
    force: ForceOption = False,
) -> None:
    """Run a short two-node job, and check what each rank got. Start it in a folder that the nodes can see."""
    layers, choice = [from_setting(setting) for setting in settings or ()], Report()
    site = choose_profile(profile, naming_profile(Document({}, {}), layers), choice)
    client = client_for(site)
    witness = Path(f".selftest-{os.urandom(4).hex()}").absolute()
    plan, notes = plan_test(site, layers, force, "" if render else str(witness))
    report([*choice.diagnostics, *notes])
    if render:
        emit(write_script(plan))
        return

    try:
        witness.touch()
    except OSError as error:
        remedy = "Run selftest in a folder that you and the compute nodes can write to."
        raise refusal(f"cannot write here: {error.strerror}", remedy, Origin(str(witness.parent))) from None
    try:
        sent, record = _run(client, plan)
    finally:
        witness.unlink(missing_ok=True)
    findings = findings_of(client, record)
    outcomes = judge(plan, findings)
    console = terminal()
    for part in display(findings.ranks, outcomes):
        console.print(part, soft_wrap=isinstance(part, Text))
    console.print(f"Log: {record.output}\nScript: {sent.script}", soft_wrap=True)
    if any(outcome.result == "FAILED" for outcome in outcomes.values()):
        raise typer.Exit(1)


def _run(client: Client, plan: Plan) -> tuple[Submitted, Record]:
    sent = submit(plan)
    size = f"{counted(plan.request.nodes, 'node')} with {counted(plan.request.gpus_per_node, 'GPU')} each"
    where = f" to {plan.queue}" if plan.queue else ""
    announcement = f"Submitted job {sent.id}{where}: {size}. Ctrl-C cancels it."
    print(*filter(None, [announcement, sent.remarks]), sep="\n", file=sys.stderr)
    try:
        return sent, _wait(client, sent.id)
    except KeyboardInterrupt:
        cancel(client, [sent.id])
        raise refusal(f"job {sent.id} was cancelled") from None


def _wait(client: Client, job: JobId) -> Record:
    """Shows a spinner on a terminal, and elsewhere a line for each change of state."""
    console = Console(stderr=True)
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task, shown = progress.add_task(f"job {job}"), ""
        for record in watch(Poller(client), job, Record(str(job), "", "pending")):
            state = f"job {job}: {record.state}" + (f" ({record.reason})" if record.reason else "")
            progress.update(task, description=state)
            if state != shown and not console.is_terminal:
                print(state, file=sys.stderr)
            shown = state
    return record
