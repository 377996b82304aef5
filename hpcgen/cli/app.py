"""Builds the Typer application and turns a refusal into a message and a status."""

import importlib
from collections.abc import Sequence
from typing import Annotated

import typer

from hpcgen.cli.output import report
from hpcgen.errors import Diagnostic, HpcgenError, Origin, either
from hpcgen.version import VERSION

# Help panel -> command -> `module:name` under hpcgen.cli, of a function or of a Typer group.
_PANELS = {
    "Write a job": {
        "init": "starters:init",
        "check": "check:check",
        "plan": "plan:plan",
        "render": "render:render",
        "import": "importing:import_script",
        "schema": "starters:schema",
    },
    "Run it": {
        "run": "run:run",
        "shell": "shell:shell",
        "submit": "submit:submit",
        "resubmit": "submit:resubmit",
        "status": "jobs:status",
        "logs": "jobs:logs",
        "cancel": "jobs:cancel",
    },
    "Look at a machine": {"topology": "topology:topology", "place": "place:place"},
    "Look after a site": {"profile": "profile:app", "selftest": "selftest:selftest"},
}
_COMMANDS = {name: (panel, target) for panel, commands in _PANELS.items() for name, target in commands.items()}

# For these, the words after `--` belong to the job. They find them in `context.obj`.
_PASS_ARGUMENTS = ("render", "run", "submit", "plan", "shell")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hpcgen {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Takes the options that come before a command."""


def _summary() -> str:
    from hpcgen.spec.schedulers import BATCH_SYSTEMS, FALLBACK

    titles = either(each.title for each in BATCH_SYSTEMS)
    return f"Turn a YAML job into a script for {titles}: hpcgen render job.yaml | {FALLBACK.submitter}"


def run(words: Sequence[str]) -> None:
    """Import the command that the words name (all of them, for help and completion), and run it."""
    own, job_arguments = list(words), []
    named = own[0] if own and own[0] in _COMMANDS else None
    if named in _PASS_ARGUMENTS and "--" in own:
        own, job_arguments = own[: own.index("--")], own[own.index("--") + 1 :]

    app = typer.Typer(
        add_completion=not named,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    lists_all = not named and own != ["--version"]
    app.callback(help=_summary() if lists_all else None)(_root)
    for name in _COMMANDS if lists_all else filter(None, [named]):
        panel, target = _COMMANDS[name]
        module, _, attribute = target.partition(":")
        command = getattr(importlib.import_module(f"hpcgen.cli.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=panel)
        else:
            app.command(name, rich_help_panel=panel)(command)

    try:
        app(own, prog_name="hpcgen", obj=tuple(job_arguments))
    except HpcgenError as error:
        report(error.diagnostics)
        raise SystemExit(1) from None
    except OSError as error:
        origin = Origin(str(error.filename)) if error.filename else None
        report([Diagnostic(error.strerror or str(error), origin=origin)])
        raise SystemExit(1) from None
