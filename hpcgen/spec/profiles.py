"""Finding a profile by name, and loading it with its parents."""

import contextlib
import functools
import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from hpcgen.errors import HpcgenError, Origin, Report, did_you_mean, note, refusal
from hpcgen.files import PROFILES
from hpcgen.spec.documents import MAX_VALUES, Document, from_mapping, read_document
from hpcgen.spec.job import Job
from hpcgen.spec.layers import for_scheduler, merge, subdocument
from hpcgen.spec.schedulers import BATCH_SYSTEMS, DESCRIPTORS, FALLBACK, scheduler_here
from hpcgen.spec.site import Site
from hpcgen.spec.validation import validate

MAX_PARENTS = 20

_SUFFIXES = (".yaml", ".yml")
# A parent's words about itself would be false of its child.
_NOT_INHERITED = ("description", "source", "status")
_NAMED = ("queues", "node_types", "gpu_models")
_BUILT_IN = str(PROFILES)


class Profile(NamedTuple):
    name: str
    site: Site
    scheduler: str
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


class _File(NamedTuple):
    path: str
    identity: tuple[int, int] | str
    version: tuple[int, int, int] | None
    """None for a scheduler's generic profile that has no file, and so says only which scheduler it is for."""


class _Folders(NamedTuple):
    """The folders in which names are looked up, first to last."""

    listed: tuple[str, ...]
    own: tuple[str, ...]
    installed: tuple[str, ...]


def _folders() -> _Folders:
    get = os.environ.get
    return _search_path(get("HPCGEN_PROFILE_PATH", ""), get("HOME"), get("XDG_CONFIG_HOME"), get("XDG_CONFIG_DIRS"))


@functools.lru_cache(maxsize=8)
def _search_path(listed: str, *_read_by_platformdirs: str | None) -> _Folders:
    config = platformdirs.PlatformDirs("hpcgen", multipath=True)
    return _Folders(
        tuple(os.path.expanduser(folder) for folder in listed.split(os.pathsep) if folder),
        ("profiles", os.path.join(config.user_config_dir, "profiles")),
        (*(os.path.join(folder, "profiles") for folder in config.site_config_dir.split(os.pathsep)), _BUILT_IN),
    )


def available_profiles() -> dict[str, str]:
    """Each name on the search path, with the file that it stands for."""
    folders = map(Path, itertools.chain(*_folders()))
    names = {path.stem for folder in folders for suffix in _SUFFIXES for path in folder.glob(f"[!.]*{suffix}")}
    return {name: file.path for name in sorted({*names, *DESCRIPTORS}) if (file := next(_candidates(name, ""), None))}


def is_built_in(file: str) -> bool:
    return os.path.realpath(os.path.dirname(file)) == os.path.realpath(PROFILES)


def is_path(reference: str) -> bool:
    return os.sep in reference or reference.endswith(_SUFFIXES)


def _candidates(reference: str, beside: str) -> Iterator[_File]:
    if is_path(reference):
        yield from _existing([os.path.join(beside, os.path.expanduser(reference))])
        return
    folders = _folders()
    if listed := list(_named(reference, folders.listed)) if folders.listed else []:
        # A site's module sets the list. A file of the user's that extends its own name is meant to go on top of it.
        yield from (file for file in _named(reference, folders.own) if _extends(file, reference))
    yield from listed
    # A profile that was given by path finds a parent in its own folder too.
    yield from _named(reference, (*folders.own, *folders.installed, *filter(None, [beside])))
    if reference in DESCRIPTORS and not os.path.exists(path := f"{_BUILT_IN}/{reference}.yaml"):
        yield _File(path, reference, None)


def _named(name: str, folders: Iterable[str]) -> Iterator[_File]:
    # Most of the folders are not there, and this is the cheapest way to learn that.
    there = (folder for folder in folders if os.access(folder, os.F_OK))
    return _existing(f"{folder}/{name}{suffix}" for folder in there for suffix in _SUFFIXES)


def _existing(paths: Iterable[str]) -> Iterator[_File]:
    """A broken link counts, so that reading it says what is wrong."""
    for path in paths:
        try:
            info = os.lstat(path)
        except (OSError, ValueError):
            continue
        if stat.S_ISLNK(info.st_mode) and os.path.exists(path):
            info = os.stat(path)
        if not stat.S_ISDIR(info.st_mode):
            yield _File(path, (info.st_dev, info.st_ino), (info.st_mtime_ns, info.st_ctime_ns, info.st_size))


def _extends(file: _File, name: str) -> bool:
    with contextlib.suppress(HpcgenError):
        return _read(file).data.get("extends") == name
    return True  # so that its fault is told


@functools.lru_cache(maxsize=256)
def _read(file: _File) -> Document:
    return read_document(file.path) if file.version else from_mapping({"scheduler": file.identity}, file.path)


def choose_profile(option: str | None, job: Document, report: Report) -> Profile:
    """The profile that was named; else this machine's scheduler's."""
    if profile := named_profile(option, job, report):
        return profile
    found = scheduler_here()
    name, reason = (found or FALLBACK).name, f"{found.submitter if found else 'no scheduler'} is here"
    remedy = "Choose one with `--profile`, `profile:` or HPCGEN_PROFILE."
    report.extend([note(f"no profile was named and {reason}, so this is for `{name}`", remedy)])
    return _note_unused(load_profile(name), [name], report)


def named_profile(option: str | None, job: Document, report: Report) -> Profile | None:
    """The profile named by the option, the job or the environment; else `default`, if there is one."""
    if option:
        return _note_unused(load_profile(option, Origin("--profile")), [option], report)
    if (named := job.data.get("profile")) is not None:
        origin = job.origins.get("profile")
        if not isinstance(named, str):
            raise refusal("this should be a profile's name or path", "", origin, "profile")
        beside = os.path.dirname(origin.file) if origin and is_path(named) else ""
        return _note_unused(load_profile(named, origin, beside), [named], report)
    if named := os.environ.get("HPCGEN_PROFILE"):  # which a site's module may have set
        return _note_unused(load_profile(named, Origin("HPCGEN_PROFILE")), [named, "default"], report)
    if next(_candidates("default", ""), None):
        return _note_unused(load_profile("default"), ["default"], report)
    return None


def _note_unused(profile: Profile, references: list[str], report: Report) -> Profile:
    """Tells of each file of the user's that has the name of the profile or of a parent, and yet is no part of it."""
    # Only the listed folders come before the user's, so without them a built-in file proves that there is none.
    hides_none = len(profile.built_in) == len(profile.files) and not os.environ.get("HPCGEN_PROFILE_PATH")
    if hides_none and references == [profile.name]:
        return profile
    for name in dict.fromkeys([*references, *profile.parents]):
        for file in () if is_path(name) else _named(name, _folders().own):
            if all(file.identity != used.identity for used in _existing(profile.files)):
                remedy = f"Name its path with -p, or make it {profile.name}.yaml with `extends: {profile.name}`."
                message = f"this profile is not used, since {profile.files[0]} comes first"
                report.extend([note(message, remedy, Origin(file.path))])
    return profile


def load_profile(reference: str, origin: Origin | None = None, beside: str = "") -> Profile:
    """The profile with this name or path. Only its own chain of files is read."""
    return _build(_chain(reference, origin, "profile" if origin and origin.line else "", beside))


def profile_in(document: Document) -> Profile:
    """The profile in a document that has been read already, such as one from standard input."""
    if os.path.isfile(document.file):
        return load_profile(document.file if is_path(document.file) else os.path.join(".", document.file))
    parents = _chain(document.data.get("extends"), document.origins.get("extends"), "extends", "")
    return _assemble([document, *map(_read, parents)])


def _chain(parent: Any, origin: Origin | None, key: str, beside: str) -> tuple[_File, ...]:
    chain: list[_File] = []
    while parent is not None:
        if not isinstance(parent, str) or "\0" in parent:
            raise refusal("this should be one profile's name or path", "", origin, key)
        chain.append(_next_in_chain(parent, beside, chain, origin, key))
        document = _read(chain[-1])
        parent, origin, key = document.data.get("extends"), document.origins.get("extends"), "extends"
        beside = os.path.dirname(chain[-1].path) or "."
    return tuple(chain)


def _next_in_chain(reference: str, beside: str, chain: list[_File], origin: Origin | None, key: str) -> _File:
    # A file may extend the profile whose name it hides, so files already in the chain are passed over.
    seen = [file.identity for file in chain]
    repeated = None
    for file in _candidates(reference, beside):
        if file.identity not in seen and len(chain) <= MAX_PARENTS:
            return file
        repeated = file
    if repeated:
        names = " -> ".join(file.path for file in [*chain, repeated])
        fault = "extend each other" if repeated.identity in seen else f"are past the limit of {MAX_PARENTS} parents"
        remedy = f"End the chain at {' or '.join(each.name for each in BATCH_SYSTEMS)}."
        raise refusal(f"these profiles {fault}: {names}", remedy, origin, key)
    if is_path(reference):
        raise refusal(f"there is no file {os.path.join(beside, reference)}", "", origin, key)
    remedy = did_you_mean(reference, available_profiles()) or "`hpcgen profile list` shows the profiles."
    raise refusal(f"there is no profile named `{reference}`", remedy, origin, key)


@functools.lru_cache(maxsize=64)
def _build(chain: tuple[_File, ...]) -> Profile:
    return _assemble([_read(file) for file in chain])


def _assemble(documents: list[Document]) -> Profile:
    layers = [_as_layer(document, inherited=bool(index)) for index, document in enumerate(documents)]
    document = merge(reversed(layers))
    report = Report(documents[0].file, document.origins)
    for source in documents:
        report.extend(source.problems)
    site = validate(Site, document.data, report)
    scheduler = site.scheduler if site else None
    if site and not scheduler:
        starts = " or ".join(f"`extends: {each.name}`" for each in BATCH_SYSTEMS)
        report.error("", "the profile names no scheduler", f"Start it with {starts}.")
    templates = tuple(
        Path(source.file).parent / os.path.expanduser(folder)
        for source in documents
        if site and site.templates and isinstance(folder := source.data.get("templates"), str)
    )
    defaults: dict[str | None, Document] = {}
    if site and scheduler:
        _check_references(site, templates, report)
        defaults = _job_defaults(documents[::-1], site, scheduler, report)
    if report.failed or not site or not scheduler:
        raise HpcgenError(*report.in_order())
    paths = tuple(source.file for source in documents)
    parents = tuple(source.data["extends"] for source in documents[:-1])
    built_in = frozenset(filter(is_built_in, paths))
    return Profile(Path(paths[0]).stem, site, scheduler, document, paths, built_in, parents, templates, defaults)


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
        raise refusal(message, origin=Origin(report.file))
    for name, queue in site.queues.items():
        defaults[name] = merge([*shared, *layers("queues", name, "defaults")]) if queue.defaults else defaults[None]
    for document in {id(document): document for document in defaults.values()}.values():
        checks = Report(report.file, document.origins)
        validate(Job, document.data, checks)
        report.extend(checks.diagnostics)
    return defaults


def _check_references(site: Site, templates: tuple[Path, ...], report: Report) -> None:
    if site.default_queue and site.queues and not site.queue_named(site.default_queue):
        remedy = did_you_mean(site.default_queue, site.queues) or "Add it under `queues`."
        report.error("default_queue", f"there is no queue named `{site.default_queue}`", remedy)
    for key, rules in {"node": site, **{f"queues.{name}.node": queue for name, queue in site.queues.items()}}.items():
        for missing in (name for name in rules.node if name not in site.node_types):
            remedy = did_you_mean(missing, site.node_types) or "Add it under `node_types`."
            report.error(key, f"there is no node type named `{missing}`", remedy)
    for name, queue in site.queues.items():
        if not re.fullmatch(r"[^\s,]+", name):
            remedy = "Use `aliases` for more names."
            report.error(f"queues.{name}", "a queue's name cannot hold a space or a comma", remedy)
        for alias in queue.aliases:
            if (owner := site.queue_named(alias)) != name:
                report.error(f"queues.{name}.aliases", f"`{alias}` already names the queue `{owner}`")
    for name, node in site.node_types.items():
        if node.gpu_cpus and node.gpus is not None and len(node.gpu_cpus) != node.gpus:
            message = f"there are {len(node.gpu_cpus)} entries for {node.gpus} GPUs"
            report.error(f"node_types.{name}.gpu_cpus", message, "Give one for each GPU, and quote any with a comma.")
        if node.gpus_by_model and node.gpu_model:
            report.error(
                f"node_types.{name}.gpus_by_model", "`gpu_model` says that all are alike", "Keep one of the two."
            )
        elif node.gpus is not None and (named := sum((node.gpus_by_model or {}).values())) > node.gpus:
            report.error(f"node_types.{name}.gpus_by_model", f"these make {named} GPUs, but `gpus` is {node.gpus}")
        if node.usable_cpus == 0:
            report.error(f"node_types.{name}.reserved_cpus", "every CPU is reserved", "List ids, not a count.")
    for folder in templates:
        if not folder.is_dir():
            report.error("templates", f"there is no folder {folder}", "The path is relative to the profile.")
    if fault := site.settings.fault():
        report.error(f"{site.scheduler}.{fault[0]}", *fault[1:])
    for name in DESCRIPTORS:
        if name != site.scheduler and name in site.model_fields_set:
            report.error(name, f"this profile is for {site.scheduler}", f"Remove the section, or extend `{name}`.")
