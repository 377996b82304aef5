"""The schedulers' code, by name. The descriptors load this package, so it imports the rest only on demand."""

from __future__ import annotations

import functools
import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcgen.model import Scheduler


@functools.cache
def scheduler_named(name: str) -> Scheduler:
    scheduler: Scheduler = importlib.import_module(f"{__name__}.{name}.scheduler").SCHEDULER
    return scheduler


def optional_part(name: str, part: str) -> Any:
    """A module that a scheduler's package may have, such as `client`, `probe` or `reader`; or None."""
    module = f"{__name__}.{name}.{part}"
    return importlib.util.find_spec(module) and importlib.import_module(module)
