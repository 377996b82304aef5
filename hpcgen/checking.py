"""Tells what kind of file it is given, and checks it as that."""

import codecs
import contextlib
import functools
import os
import re
from collections.abc import Callable, Sequence

from hpcgen.errors import Diagnostic, HpcgenError, Report, in_order
from hpcgen.files import YAML_SUFFIXES, display_name, read_bytes
from hpcgen.scripts.lint.checks import lint
from hpcgen.spec.bases import with_bases
from hpcgen.spec.documents import Document, parse_document, read_document
from hpcgen.spec.profile_choice import named_profile
from hpcgen.spec.site import PROFILE_KEYS
from hpcgen.spec.user_defaults import NAMES, check_user_defaults

Found = tuple[Diagnostic, str | None]
"""A finding, and the profile for which it holds if one was named and it matters."""

_FIRST_STATEMENT = re.compile(rb"^[ \t]*([^\s#].*)", re.MULTILINE)
_LIKE_YAML = re.compile(rb"""---|%YAML|\{|["']?[\w-]+["']?:(?:\s|$)""")


def check_file(
    path: str, profiles: Sequence[str] = (), settings: Sequence[Document] = (), others: tuple[str, ...] = ()
) -> list[Found]:
    """A file with no program that one of the `others` has as its base is checked as part of that one."""
    try:
        content, file = read_bytes(path), display_name(path)
        check = functools.partial(_check_script, content, file)
        if _is_yaml(content, file):
            may_be_defaults = os.path.basename(file) in NAMES
            document = parse_document(content, file, may_be_empty=may_be_defaults)
            if not document.data.keys() & {"command", "script"}:
                if document.data.keys() & PROFILE_KEYS:
                    return [(found, None) for found in _check_profile(document)]
                if may_be_defaults or "profiles" in document.data:
                    return [(found, None) for found in check_user_defaults(document)]
                if os.path.realpath(path) in _bases(others):
                    return []
            check = functools.partial(_check_job, document, settings)
    except HpcgenError as error:
        return [(found, None) for found in error.diagnostics]
    named: Sequence[str | None] = profiles or (None,)
    return [(found, profile) for profile in named for found in _findings(check, profile)]


@functools.cache
def _bases(files: tuple[str, ...]) -> set[str]:
    found = set()
    for file in (file for file in files if file.endswith(YAML_SUFFIXES)):
        with contextlib.suppress(HpcgenError):  # which that file's own check reports
            found |= {os.path.realpath(base.file) for base in with_bases([read_document(file)])[:-1]}
    return found


def _findings(check: Callable[[str | None], list[Diagnostic]], profile: str | None) -> Sequence[Diagnostic]:
    try:
        return check(profile)
    except HpcgenError as error:
        return error.diagnostics


def _check_script(content: bytes, file: str, profile: str | None) -> list[Diagnostic]:
    # A script's profile is one that the user or the site has named, never a guess.
    return lint(content, file, named_profile(profile, Document({}, {}), Report()), by_default=not profile)


def _check_profile(document: Document) -> list[Diagnostic]:
    from hpcgen.admin.checks import check_profile  # for which a run over scripts alone should not wait

    return check_profile(document)


def _check_job(document: Document, settings: Sequence[Document], profile: str | None) -> list[Diagnostic]:
    from hpcgen.pipeline import plan_job  # likewise
    from hpcgen.resolve.read_back import unknown_raw_options
    from hpcgen.templating import write_script

    plan, notes = plan_job(document, profile, settings)
    write_script(plan)
    own = Report(document.file, document.origins)
    return in_order(
        [*notes, *unknown_raw_options(plan.scheduler, plan.job.directives, f"{plan.scheduler.name}.directives", own)]
    )


def _is_yaml(content: bytes, file: str) -> bool:
    content = content.removeprefix(codecs.BOM_UTF8)
    if content.startswith(b"#!"):
        return False
    if file.endswith(YAML_SUFFIXES):
        return True
    first = _FIRST_STATEMENT.search(content)
    return bool(first and _LIKE_YAML.match(first[1]))
