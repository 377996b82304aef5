"""The user's own defaults.yaml: job keys that go on top of any profile's defaults."""

import dataclasses
import functools
import os
from pathlib import Path

from hpcgen.errors import Diagnostic, Report, did_you_mean
from hpcgen.spec.documents import Document, below
from hpcgen.spec.job import Job
from hpcgen.spec.layers import for_scheduler, merge, subdocument
from hpcgen.spec.profile_files import File, available_profiles, config_folder, existing, read
from hpcgen.spec.profiles import Profile
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.validation import validate

NAMES = ("defaults.yaml", "defaults.yml")


def _file() -> File | None:
    folder = config_folder()
    # Most users have no such folder, and this is the cheapest way to learn that.
    paths = [f"{folder}/{name}" for name in NAMES] if os.access(folder, os.F_OK) else []
    return next(existing(paths), None)


def read_user_defaults() -> Document | None:
    return read(file, may_be_empty=True) if (file := _file()) else None


def with_user_defaults(profile: Profile, recorded: Document | None = None) -> Profile:
    """Those that were `recorded` with a job count in place of today's."""
    if recorded is not None:
        return _with(profile, recorded)
    return _layered(profile, file) if (file := _file()) else profile


@functools.lru_cache(maxsize=16)
def _layered(profile: Profile, file: File) -> Profile:
    return _with(profile, read(file, may_be_empty=True))


def _with(profile: Profile, document: Document) -> Profile:
    report = Report(document.file)
    layers = _layers(document, _names_of(profile), profile.scheduler, report)
    report.raise_errors()
    if not any(layer.data for layer in layers):
        return profile
    merged = {id(lower): lower for lower in profile.defaults.values()}
    merged = {key: merge([lower, *layers]) for key, lower in merged.items()}
    defaults = {queue: merged[id(lower)] for queue, lower in profile.defaults.items()}
    return dataclasses.replace(profile, defaults=defaults, user_defaults=merge(layers, keep_nulls=True))


def check_user_defaults(document: Document) -> list[Diagnostic]:
    report = Report(document.file, document.origins)
    names, known = list(_sections_of(document, report)), available_profiles()
    for scheduler in DESCRIPTORS:
        _layers(document, names, scheduler, report)
    for name in (name for name in names if name not in known):
        remedy = did_you_mean(name, known) or "It applies only to a profile of that name that is given by its path."
        report.note("no-profile", below("profiles", name), f"there is no profile named `{name}` here", remedy)
    return report.in_order()


def _names_of(profile: Profile) -> list[str]:
    """Those under `profiles` that apply, the profile's own last. A `default` often extends or links to another."""
    paths = (path for file in reversed(profile.files) for path in (os.path.realpath(file), file))
    return list(dict.fromkeys(Path(path).stem for path in paths))


def _sections_of(document: Document, report: Report) -> dict[str, Document]:
    """The job keys under each name in `profiles`."""
    checks, sections = Report(document.file, document.origins), {}
    if not isinstance(listed := document.data.get("profiles") or {}, dict):
        checks.error("bad-value", "profiles", "this should be a mapping", "Write `profiles: {NAME: {account: ...}}`.")
        listed = {}
    for name, section in listed.items():
        if isinstance(section or {}, dict):
            sections[name] = subdocument(document, "profiles", name)
        else:
            checks.error("bad-value", below("profiles", name), "this should be a mapping", "Put job keys below it.")
    report.extend(checks.diagnostics)
    return sections


def _layers(document: Document, names: list[str], scheduler: str, report: Report) -> list[Document]:
    """The keys for every profile, and then those for each of the names."""
    sections = _sections_of(document, report)
    shared = document._replace(data={key: value for key, value in document.data.items() if key != "profiles"})
    layers = [shared, *(sections[name] for name in names if name in sections)]
    layers = [for_scheduler(layer, scheduler, report) for layer in layers]
    for layer in layers:
        checks = Report(document.file, layer.origins)
        validate(Job, merge([layer]).data, checks)
        report.extend(checks.diagnostics)
    return layers
