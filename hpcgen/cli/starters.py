"""`hpcgen init` and `hpcgen schema`."""

import enum
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from hpcgen.cli.output import emit, emit_json
from hpcgen.errors import Origin, refusal
from hpcgen.files import TEMPLATES
from hpcgen.results import write_whole
from hpcgen.shell import quoting


class Kind(str, enum.Enum):
    job = "job"
    profile = "profile"


def init(
    file: Annotated[str | None, typer.Argument(help="The file to write. Default: standard output.")] = None,
) -> None:
    """Print or write a job file to start from."""
    starter = (TEMPLATES / "starter.yaml").read_text(encoding="utf-8")
    if not file or file == "-":
        emit(starter)
        return
    if os.path.lexists(file):
        raise refusal("the file exists already", "Name another.", Origin(file))
    write_whole(Path(file), starter.replace("job.yaml", quoting.quote(file)))
    print(f"Wrote {file}. Next: hpcgen plan {quoting.quote(file)}", file=sys.stderr)


def schema(kind: Annotated[Kind, typer.Argument(help="The kind of file.")] = Kind.job) -> None:
    """Print the JSON Schema of a job or a profile, for an editor."""
    from hpcgen.spec.schema import job_schema, profile_schema

    emit_json(job_schema() if kind is Kind.job else profile_schema())
