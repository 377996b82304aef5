"""Tells what kind of file it is given, and checks it as that."""

import codecs
import re
from collections.abc import Sequence

from hpcgen.errors import Diagnostic, HpcgenError, Report
from hpcgen.files import display_name, read_bytes
from hpcgen.scripts.lint.checks import lint
from hpcgen.spec.documents import Document, parse_document
from hpcgen.spec.profiles import named_profile

_PROFILE_KEYS = frozenset(
    {"extends", "scheduler", "defaults", "templates", "max_walltime"}
    | {"queues", "default_queue", "node_types", "gpu_models"}
)
_FIRST_STATEMENT = re.compile(rb"^[ \t]*([^\s#].*)", re.MULTILINE)
_LIKE_YAML = re.compile(rb"""---|%YAML|\{|["']?[\w-]+["']?:(?:\s|$)""")


def check_file(path: str, profile: str | None = None, settings: Sequence[Document] = ()) -> list[Diagnostic]:
    try:
        content, file = read_bytes(path), display_name(path)
        if _is_yaml(content, file):
            return _check_document(parse_document(content, file), profile, settings)
        # A script's profile is one that the user or the site has named, never a guess.
        return lint(content, file, named_profile(profile, Document({}, {}), Report()), by_default=not profile)
    except HpcgenError as error:
        return list(error.diagnostics)


def _check_document(document: Document, profile: str | None, settings: Sequence[Document]) -> list[Diagnostic]:
    # A run over scripts alone should not wait for these.
    from hpcgen.admin.checks import check_profile
    from hpcgen.pipeline import plan_job
    from hpcgen.templating import write_script

    if document.data.keys() & _PROFILE_KEYS and not document.data.keys() & {"command", "script"}:
        return check_profile(document)
    plan, notes = plan_job(document, profile, settings)
    write_script(plan)
    return notes


def _is_yaml(content: bytes, file: str) -> bool:
    content = content.removeprefix(codecs.BOM_UTF8)
    if content.startswith(b"#!"):
        return False
    if file.endswith((".yaml", ".yml")):
        return True
    first = _FIRST_STATEMENT.search(content)
    return bool(first and _LIKE_YAML.match(first[1]))
