"""Short ways to write, lint and import a script."""

import textwrap

import yaml

from hpcgen.scripts.convert.importing import import_script
from hpcgen.scripts.lint.checks import lint
from hpcgen.spec.profiles import load_profile


def _script(prefix, directives, body, shebang):
    return "".join([f"{shebang}\n", *(f"{prefix} {line}\n" for line in directives), textwrap.dedent(body), "\n"])


def sbatch(*directives, body="./program", shebang="#!/bin/bash"):
    return _script("#SBATCH", directives, body, shebang)


def bsub(*directives, body="./program", shebang="#!/bin/bash"):
    return _script("#BSUB", directives, body, shebang)


def qsub(*directives, body="true", shebang="#!/bin/bash"):
    return _script("#PBS", directives, body, shebang)


def _arguments(script, profile):
    content = script if isinstance(script, bytes) else script.encode()
    return content, "old.sh", profile and load_profile(str(profile))


def findings(script, profile=None):
    return lint(*_arguments(script, profile))


def codes(script, profile=None):
    return [found.code for found in findings(script, profile)]


def imported(script, profile=None):
    """The text of the job file."""
    return import_script(*_arguments(script, profile)).job


def keys(script, profile=None):
    return yaml.safe_load(imported(script, profile))


def import_notes(script, profile=None):
    return "\n".join(found.text(with_code=True) for found in import_script(*_arguments(script, profile)).notes)
