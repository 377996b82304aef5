"""The schedulers whose scripts can be read."""

from __future__ import annotations

import importlib
import importlib.util
import re
from typing import get_args

from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.reading import Dialect
from hpcgen.spec.job import SchedulerName

_READERS = [f"hpcgen.schedulers.{name}.reader" for name in get_args(SchedulerName)]
DIALECTS: list[Dialect] = [importlib.import_module(one).DIALECT for one in _READERS if importlib.util.find_spec(one)]
SCHEDULER_VARIABLE = re.compile(
    rf"\b(?:{'|'.join(scheduler_named(dialect.name).variables.pattern for dialect in DIALECTS)})\b", re.ASCII
)
