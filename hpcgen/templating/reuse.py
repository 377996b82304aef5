"""Jobs that differ only in what they run have the same stages, so a batch of them works those out once."""

from __future__ import annotations

import operator
from typing import Any

from hpcgen.model import Plan
from hpcgen.spec.job import Job

# What the stages do not read. They are written from a plan without these, so they cannot come to depend on one unseen.
_JOB_WITHOUT: dict[str, Any] = dict.fromkeys(
    ("name", "command", "init", "setup", "cleanup", "workdir", "output", "error", "array", "sweep")
)
_PLAN_WITHOUT: dict[str, Any] = dict.fromkeys(
    ("name", "arguments", "array", "output", "error", "header", "sources")
) | {"directives": ()}

_job_values = operator.itemgetter(*Job.model_fields.keys() - _JOB_WITHOUT)
_plan_values = operator.attrgetter(*set(Plan._fields) - {"job", "profile", *_PLAN_WITHOUT})


class Likeness:
    """A plan as a cache key, equal to that of any plan with the same stages."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan  # it keeps the profile alive, and so its id unique
        self._values = (id(plan.profile), _plan_values(plan), _job_values(vars(plan.job)))

    def __hash__(self) -> int:
        return hash((self._plan.request, self._plan.launcher))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Likeness) and self._values == other._values

    def bare_plan(self) -> Plan:
        return self._plan._replace(job=self._plan.job.model_copy(update=_JOB_WITHOUT), **_PLAN_WITHOUT)
