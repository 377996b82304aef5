"""The schedulers that there are: one for each package in hpcgen/schedulers."""

import functools
import importlib
import os
import shutil
from collections.abc import Iterable

from hpcgen.errors import either
from hpcgen.files import PACKAGE
from hpcgen.spec.descriptor import Descriptor


def _discover() -> dict[str, Descriptor]:
    folder = PACKAGE / "schedulers"
    names = (name for name in os.listdir(folder) if os.path.exists(f"{folder}/{name}/__init__.py"))
    found = (importlib.import_module(f"hpcgen.schedulers.{name}").DESCRIPTOR for name in names)
    return {each.name: each for each in sorted(found, key=lambda each: (not each.allocates, each.name))}


DESCRIPTORS = _discover()
BATCH_SYSTEMS = tuple(each for each in DESCRIPTORS.values() if each.allocates)
FALLBACK = next(each for each in BATCH_SYSTEMS if each.is_fallback)
NO_SCHEDULER = next(each for each in DESCRIPTORS.values() if not each.allocates)


def sections(descriptors: Iterable[Descriptor]) -> str:
    """Their sections of a job, for a message."""
    return either(f"`{each.name}:`" for each in descriptors)


def belongs_elsewhere(name: str) -> str:
    """The remedy for a raw directive that the named scheduler cannot read."""
    return f"Other schedulers' directives belong under {sections(each for each in BATCH_SYSTEMS if each.name != name)}."


def scheduler_here() -> Descriptor | None:
    """The scheduler whose commands are on PATH."""
    return _scheduler_on(os.environ.get("PATH", ""))


@functools.lru_cache(maxsize=8)
def _scheduler_on(path: str) -> Descriptor | None:
    def evidence(each: Descriptor) -> int:
        return 0 if not each.witness else 1 if shutil.which(each.witness, path=path) else -1

    return max((each for each in BATCH_SYSTEMS if shutil.which(each.submitter, path=path)), key=evidence, default=None)
