"""Short ways to call hpcgen from a test. A job is YAML text or a mapping."""

import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from hpcgen.errors import HpcgenError
from hpcgen.pipeline import plan_job
from hpcgen.spec.documents import from_mapping, parse_document
from hpcgen.templating import write_script
from tests.labs import forks

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
HPCGEN = forks.HPCGEN


def planned(job, profile="slurm", **options):
    if isinstance(job, str):
        job = textwrap.dedent(job).lstrip("\n").encode()
    document = parse_document(job, "job.yaml") if isinstance(job, bytes) else from_mapping(job)
    return plan_job(document, os.fspath(profile), **options)


def render(job, profile="slurm", **options):
    return write_script(planned(job, profile, **options).plan)


def header(job, profile="slurm", **options):
    """The directives, without their prefix."""
    lines = render(job, profile, **options).partition("\n\n")[0].splitlines()
    return [line.partition(" ")[2] for line in lines[1:]]


def notes(job, profile="slurm", **options):
    return "\n".join(map(str, planned(job, profile, **options).notes))


def refusal(job, profile="slurm", **options):
    """What the user is told of a job that must be refused."""
    with pytest.raises(HpcgenError) as raised:
        render(job, profile, **options)
    return str(raised.value)


def write_profile(folder, text, name="site"):
    path = Path(folder, f"{name}.yaml")
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def cli(*words, input="", env=None, cwd=None, timeout=60):
    """Run the command as a process, by a fork that spares it the imports. `env` is added to the test's own."""
    return forks.run([*HPCGEN, *words], input=input, env=os.environ | (env or {}), cwd=cwd, timeout=timeout)


def printed(log, tag):
    """The words after the tag on each line of a log that starts with it, sorted."""
    return sorted(line.split()[1:] for line in log.splitlines() if line.startswith(f"{tag} "))


def run_script(script, folder, *arguments, env=None):
    """Run a script as a scheduler's first host would, with none of a scheduler's variables but those in `env`."""
    path = Path(folder, ".script")
    path.write_bytes(script.encode())
    path.chmod(0o755)
    inherited = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "HOME": str(folder), "LANG": "C.UTF-8"}
    return subprocess.run(
        [*script[2 : script.index("\n")].split(), path, *arguments],
        input=b"",
        env=inherited | (env or {}),
        cwd=folder,
        capture_output=True,
        timeout=60,
    )


def write_program(folder, name, text):
    """A bash program that `run_script` finds on PATH."""
    path = Path(folder, "bin", name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{textwrap.dedent(text)}\n")
    path.chmod(0o755)
    return path
