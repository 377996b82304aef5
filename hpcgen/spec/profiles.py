"""A profile, merged with its parents."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcgen.errors import HpcgenError, Origin, Report, either, refusal
from hpcgen.spec.documents import MAX_VALUES, Document
from hpcgen.spec.job import Job
from hpcgen.spec.layers import for_scheduler, merge, subdocument
from hpcgen.spec.profile_files import Lineage, is_built_in, is_path, lineage, parents_of, read
from hpcgen.spec.schedulers import BATCH_SYSTEMS, DESCRIPTORS
from hpcgen.spec.site import Site
from hpcgen.spec.site_checks import check_references
from hpcgen.spec.validation import validate

# A parent's words about itself would be false of its child.
_NOT_INHERITED = ("description", "source", "status")
_NAMED = ("queues", "node_types", "gpu_models")


@dataclass(frozen=True, eq=False)
class Profile:
    name: str
    site: Site
    scheduler: str
    """Empty only for what was loaded `as_parent`."""
    document: Document
    """The merged values as typed, with the file and line that set each."""
    files: tuple[str, ...]
    """This profile's file, then its parents'."""
    built_in: frozenset[str]
    """Those of the files that ship with hpcgen."""
    parents: tuple[str, ...]
    """What those files give for `extends`."""
    templates: tuple[Path, ...]
    """Template folders, in the same order."""
    defaults: dict[str | None, Document]
    """Job defaults for each queue, the site's included; under None, the site's alone."""
    user_defaults: Document | None = None
    """What the user's own file has added to those."""

    @functools.cached_property
    def sources(self) -> tuple[str, ...]:
        """The files that may hold a secret."""
        own = [self.user_defaults.file] if self.user_defaults else []
        return (*(path for path in self.files if path not in self.built_in), *own)


def load_profile(reference: str, origin: Origin | None = None, beside: str = "", *, as_parent: bool = False) -> Profile:
    """The profile with this name or path. One that is only a parent needs no scheduler."""
    return _build(lineage(reference, origin, "profile" if origin and origin.line else "", beside), as_parent)


def profile_in(document: Document) -> Profile:
    """The profile or parent in a document that has been read already, such as one from standard input."""
    if os.path.isfile(file := document.file):
        return load_profile(file if is_path(file) else os.path.join(".", file), as_parent=True)
    parents = parents_of(document)
    return _assemble([document, *map(read, parents.files)], parents.references, as_parent=True)


@functools.lru_cache(maxsize=64)
def _build(found: Lineage, as_parent: bool) -> Profile:
    return _assemble([read(file) for file in found.files], found.references, as_parent)


def _assemble(documents: list[Document], parents: tuple[str, ...], as_parent: bool) -> Profile:
    layers = [_as_layer(document, inherited=bool(index)) for index, document in enumerate(documents)]
    document = merge(reversed(layers))
    report = Report(documents[0].file, document.origins)
    for source in documents:
        report.extend(source.problems)
    if not (site := validate(Site, document.data, report)):
        raise HpcgenError(*report.in_order())
    templates = tuple(_template_folders(documents, report)) if site.templates else ()
    defaults: dict[str | None, Document] = {}
    if site.scheduler:
        check_references(site, report)
        _check_sections(documents, site.scheduler, report)
        defaults = _job_defaults(documents[::-1], site, site.scheduler, report)
    elif as_parent:  # its queues and node types may be completed by a child
        for each in BATCH_SYSTEMS:
            _job_defaults(documents[::-1], site, each.name, report)
    else:
        starts = either(f"`extends: {each.name}`" for each in BATCH_SYSTEMS)
        report.error("bad-profile", "", "the profile names no scheduler", f"Start it with {starts}.")
    report.raise_errors()
    paths = tuple(source.file for source in documents)
    name, built_in = Path(paths[0]).stem, frozenset(filter(is_built_in, paths))
    return Profile(name, site, site.scheduler or "", document, paths, built_in, parents, templates, defaults)


def _template_folders(documents: list[Document], report: Report) -> Iterator[Path]:
    for source in documents:
        if isinstance(named := source.data.get("templates"), str):
            if not (folder := Path(source.file).parent / os.path.expanduser(named)).is_dir():
                own = Report(source.file, source.origins)
                own.error(
                    "bad-profile", "templates", f"there is no folder {folder}", "The path is relative to the profile."
                )
                report.extend(own.diagnostics)
            yield folder


def _check_sections(documents: list[Document], scheduler: str, report: Report) -> None:
    """A parent that names no scheduler may have a section for each. In any other file, only one would count."""
    named = [name for source in documents if isinstance(name := source.data.get("scheduler"), str)]
    if (
        isinstance(documents[0].data.get("extends"), list)
        and "scheduler" not in documents[0].data
        and {*named[1:]} - {scheduler}
    ):
        message = f"these parents are for {' and '.join(dict.fromkeys(reversed(named)))}"
        report.error("bad-profile", "extends", message, "Put what they share in a file that extends neither.")
        return
    for name in DESCRIPTORS:
        for source in documents if name != scheduler else ():
            if name in source.data and source.data[name] is None:
                break
            if name in source.data and (source is documents[0] or source.data.get("scheduler")):
                report.error(
                    "bad-profile", name, f"this profile is for {scheduler}", f"Remove the section, or extend `{name}`."
                )


def _as_layer(document: Document, *, inherited: bool) -> Document:
    dropped = _NOT_INHERITED if inherited else ()
    data = {key: value for key, value in document.data.items() if key not in dropped and not key.startswith("x-")}
    for section in _NAMED:
        if isinstance(entries := data.get(section), dict):
            data[section] = {name: {} for name in _names_under(section, document)} | entries
    return document._replace(data=data)


def _names_under(section: str, document: Document) -> Iterator[str]:
    """`gpu:` with nothing after it still names a queue, though the reader drops such keys."""
    keys = dict.fromkeys(key.partition(".")[2] for key in document.origins if key.startswith(f"{section}."))
    for key in keys:
        above = (key[:index] for index, character in enumerate(key) if character == ".")
        if key in document.data[section] or not (key.startswith("<<") or any(name in keys for name in above)):
            yield key


def _job_defaults(files: list[Document], site: Site, scheduler: str, report: Report) -> dict[str | None, Document]:
    def layers(*keys: str) -> list[Document]:
        found: list[Document] = []
        for file in files:
            value: Any = file.data
            for key in keys:
                value = value.get(key, {}) if isinstance(value, dict) else value
            if isinstance(value, dict):
                found.append(for_scheduler(subdocument(file, *keys), scheduler, report))
            else:
                found.clear()
        return found

    shared = layers("defaults")
    defaults: dict[str | None, Document] = {None: merge(shared)}
    if len(defaults[None].origins) * sum(bool(queue.defaults) for queue in site.queues.values()) > MAX_VALUES:
        message = f"repeated for each queue, the defaults are past the limit of {MAX_VALUES:,} values"
        raise refusal(message, origin=Origin(report.file), code="bad-profile")
    for name, queue in site.queues.items():
        defaults[name] = merge([*shared, *layers("queues", name, "defaults")]) if queue.defaults else defaults[None]
    for document in {id(document): document for document in defaults.values()}.values():
        checks = Report(report.file, document.origins)
        validate(Job, document.data, checks)
        report.extend(checks.diagnostics)
    return defaults
