"""Finding the files of a profile and of its parents."""

import contextlib
import functools
import itertools
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import platformdirs

from hpcgen.errors import HpcgenError, Origin, did_you_mean, refusal
from hpcgen.files import PROFILES, YAML_SUFFIXES, read_bytes
from hpcgen.spec.documents import Document, from_mapping, parse_document
from hpcgen.spec.schedulers import BATCH_SYSTEMS, DESCRIPTORS

MAX_PARENTS = 20

_BUILT_IN = str(PROFILES)


class File(NamedTuple):
    path: str
    identity: tuple[int, int] | str
    version: tuple[int, int, int] | None
    """None for a scheduler's generic profile that has no file, and so says only which scheduler it is for."""


class _Folders(NamedTuple):
    """The folders in which names are looked up, first to last."""

    listed: tuple[str, ...]
    own: tuple[str, ...]
    installed: tuple[str, ...]
    config: str
    """The user's folder for hpcgen."""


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
        config.user_config_dir,
    )


def available_profiles() -> dict[str, str]:
    """Each name on the search path, with the file that it stands for."""
    folders = map(Path, itertools.chain(*_folders()))
    names = {path.stem for folder in folders for suffix in YAML_SUFFIXES for path in folder.glob(f"[!.]*{suffix}")}
    return {name: file.path for name in sorted({*names, *DESCRIPTORS}) if (file := next(candidates(name, ""), None))}


def is_built_in(file: str) -> bool:
    return os.path.realpath(os.path.dirname(file)) == os.path.realpath(PROFILES)


def is_path(reference: str) -> bool:
    return os.sep in reference or reference.endswith(YAML_SUFFIXES)


def candidates(reference: str, beside: str) -> Iterator[File]:
    if is_path(reference):
        yield from existing([os.path.join(beside, os.path.expanduser(reference))])
        return
    folders = _folders()
    if listed := list(_named(reference, folders.listed)) if folders.listed else []:
        # A site's module sets the list. A file of the user's that extends its own name is meant to go on top of it.
        yield from (file for file in _named(reference, folders.own) if _extends(file, reference))
    yield from listed
    # A profile that was given by path finds a parent in its own folder too.
    yield from _named(reference, (*folders.own, *folders.installed, *filter(None, [beside])))
    if reference in DESCRIPTORS and not os.path.exists(path := f"{_BUILT_IN}/{reference}.yaml"):
        yield File(path, reference, None)


def _named(name: str, folders: Iterable[str]) -> Iterator[File]:
    # Most of the folders are not there, and this is the cheapest way to learn that.
    there = (folder for folder in folders if os.access(folder, os.F_OK))
    return existing(f"{folder}/{name}{suffix}" for folder in there for suffix in YAML_SUFFIXES)


def existing(paths: Iterable[str]) -> Iterator[File]:
    """A broken link counts, so that reading it says what is wrong."""
    for path in paths:
        try:
            info = os.lstat(path)
        except (OSError, ValueError):
            continue
        if stat.S_ISLNK(info.st_mode) and os.path.exists(path):
            info = os.stat(path)
        if not stat.S_ISDIR(info.st_mode):
            yield File(path, (info.st_dev, info.st_ino), (info.st_mtime_ns, info.st_ctime_ns, info.st_size))


def _extends(file: File, name: str) -> bool:
    with contextlib.suppress(HpcgenError):
        return name in (parent for parent, _ in _parents(read(file)))
    return True  # so that its fault is told


@functools.lru_cache(maxsize=256)
def read(file: File, *, may_be_empty: bool = False) -> Document:
    if not file.version:
        return from_mapping({"scheduler": file.identity}, file.path)
    return parse_document(read_bytes(file.path), file.path, may_be_empty=may_be_empty)


def config_folder() -> str:
    return _folders().config


def own_files(name: str) -> Iterator[File]:
    """The user's files for a profile of this name."""
    return _named(name, () if is_path(name) else _folders().own)


class Lineage(NamedTuple):
    files: tuple[File, ...]
    """Each once, and before its parents. Of two parents, the later comes first."""
    references: tuple[str, ...]
    """What they give for `extends`."""


def lineage(reference: str, origin: Origin | None, key: str, beside: str) -> Lineage:
    """Only these files are read."""
    walk = _Walk()
    walk.visit(reference, origin, key, beside, ())
    return walk.result()


def parents_of(document: Document) -> Lineage:
    """For a profile that is no file, such as one from standard input."""
    walk = _Walk()
    walk.visit_parents(document, "", ())
    return walk.result()


def _parents(document: Document) -> Iterator[tuple[str, Origin | None]]:
    value, origin = document.data.get("extends"), document.origins.get("extends")
    for index, parent in enumerate(value if isinstance(value, list) else () if value is None else [value]):
        if not isinstance(parent, str) or "\0" in parent:
            message = "this should be a profile's name or path, or a list of them"
            raise refusal(message, "", origin, "extends", code="bad-value")
        yield parent, document.origins.get(f"extends.{index}", origin)


class _Walk:
    def __init__(self) -> None:
        self.done: dict[object, File] = {}
        self.references: list[str] = []

    def result(self) -> Lineage:
        return Lineage(tuple(reversed(self.done.values())), tuple(self.references))

    def visit(self, reference: str, origin: Origin | None, key: str, beside: str, children: tuple[File, ...]) -> None:
        file = _choose(reference, beside, children, origin, key)
        if file.identity in self.done:  # two parents share it, and its lists must not be appended twice
            return
        if len(self.done) + len(children) > MAX_PARENTS:
            names = " -> ".join(each.path for each in (*children, file))
            message = f"these profiles are past the limit of {MAX_PARENTS} parents: {names}"
            raise refusal(message, "Merge some of them.", origin, key, code="bad-profile")
        self.visit_parents(read(file), os.path.dirname(file.path) or ".", (*children, file))
        self.done[file.identity] = file

    def visit_parents(self, document: Document, beside: str, children: tuple[File, ...]) -> None:
        if "extends" in document.data:
            for parent, origin in dict(_parents(document)).items():
                self.references.append(parent)
                self.visit(parent, origin, "extends", beside, children)


def _choose(reference: str, beside: str, children: tuple[File, ...], origin: Origin | None, key: str) -> File:
    # A file may extend the profile whose name it hides, so the files that lead here are passed over.
    repeated = None
    for file in candidates(reference, beside):
        if all(file.identity != child.identity for child in children):
            return file
        repeated = file
    if repeated:
        names = " -> ".join(file.path for file in [*children, repeated])
        remedy = f"End the chain at {' or '.join(each.name for each in BATCH_SYSTEMS)}."
        raise refusal(f"these profiles extend each other: {names}", remedy, origin, key, code="bad-profile")
    if is_path(reference):
        raise refusal(f"there is no file {os.path.join(beside, reference)}", "", origin, key, code="no-profile")
    remedy = did_you_mean(reference, available_profiles()) or "`hpcgen profile list` shows the profiles."
    if "," in reference and key == "extends":
        remedy = f"For several parents, write `extends: [{reference}]`."
    raise refusal(f"there is no profile named `{reference}`", remedy, origin, key, code="no-profile")
