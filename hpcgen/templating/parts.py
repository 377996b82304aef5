"""The templates as one job sees them, and the functions that its lines need."""

import functools
import operator
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

from hpcgen import containers
from hpcgen.model import Plan
from hpcgen.spec.job import Job
from hpcgen.spec.schedulers import NO_SCHEDULER
from hpcgen.templating.case import Case, case_of
from hpcgen.templating.environment import built_in
from hpcgen.templating.library import homes, names_in, plain_functions

# The places of script.j2 that the macros of the same names in job.j2 fill.
_JOB_LINES = (
    *("about", "opening", "site_setup", "environment", "workdir", "setup"),
    *("ready", "closing", "cleanup", "own_cleanup", "hooks"),
)
# The way to the program, which the script shows first.
_STAGES = ("launch", "hpcgen_launch", "hpcgen_node", "hpcgen_inside", "hpcgen_rank")

# Jobs that differ only in these share their parts. Those are made from a plan without them, so no template can come
# to depend on one unseen. The macros that need them take them as arguments. Of `env`, the names stay.
_JOB_WITHOUT: dict[str, Any] = dict.fromkeys(
    ("name", "command", "output", "error", "array", "walltime", "queue", "account", "qos", "mail", "after")
)
_PLAN_WITHOUT: dict[str, Any] = dict.fromkeys(
    (
        *("name", "arguments", "array", "output", "error", "header", "directives", "site_header", "sources"),
        *("queue", "queue_name", "qos", "single_jobs", "awaited_arrays", "awaited_files"),
    )
)
_job_values = operator.itemgetter(*Job.model_fields.keys() - {"env", *_JOB_WITHOUT})
_plan_values = operator.attrgetter(*set(Plan._fields) - {"job", "profile", "request", *_PLAN_WITHOUT})


class Parts:
    """What templates know as `use`. `use.mps` has the macros of mps.j2, and is loaded when it is first asked for."""

    def __init__(self, plan: Plan, case: Case) -> None:
        self._plan, self._case = plan, case
        self._context = {"use": self, "plan": plan, "job": plan.job, "site": plan.site, "case": case}
        self._context["gpus"] = plan.request.gpus_per_node
        self._frame: dict[str, str] = {}
        self._definitions: dict[tuple[str, ...], str] = {}

    def __getattr__(self, name: str) -> Any:
        plan, container = self._plan, self._case.container
        if name in ("scheduler", "remote"):
            # `remote` is what reaches the hosts of a launch.
            scheduler = NO_SCHEDULER if name == "remote" and container == "job" else plan.scheduler
            part = self._load("schedulers/_defaults", f"schedulers/{scheduler.name}")
        elif name == "launcher":
            part = self._load("launchers/_defaults", f"launchers/{plan.launcher.template}")
        elif name == "container":
            part = self._load("containers/_defaults", *[f"containers/{containers.template(plan)}"] * bool(container))
        else:
            part = self._load(name)
        setattr(self, name, part)
        return part

    def _load(self, *names: str) -> SimpleNamespace:
        modules = [vars(built_in(f"{name}.j2").make_module(self._context)) for name in names]
        return SimpleNamespace(**functools.reduce(operator.or_, modules))

    def frame(self, values: Mapping[str, Any]) -> dict[str, str]:
        """The texts that these jobs share, if their scheduler's `script_values` are the same."""
        if not self._frame or values != self._values:
            self._values: Mapping[str, Any] = values
            self._frame = {name: getattr(self.job, name)() for name in _JOB_LINES}
            self._frame |= {"allocation": self.entry.allocation(values), "start": self.entry.start()}
            offers_launch = bool(self._plan.job.script) and not self._case.in_place
            self._called = (*["launch"] * offers_launch, *dict.fromkeys(names_in("".join(self._frame.values()))))
        return self._frame

    def functions(self, work: str) -> str:
        """The definitions of what the frame and the block `job` call, and of what that calls in turn."""
        names = (*dict.fromkeys(names_in(work)), *self._called)
        if names not in self._definitions:
            found: dict[str, str] = {}
            self._define(names, found)
            order = dict.fromkeys([*_STAGES, *found])
            self._definitions[names] = "".join(f"{found[name]}\n" for name in order if found.get(name))
        return self._definitions[names]

    def _define(self, names: Iterable[str], found: dict[str, str]) -> None:
        for name in names:
            if name not in found:
                found[name] = self._definition(name)
                self._define(names_in(found[name]), found)

    def _definition(self, name: str) -> str:
        """Nothing for a variable, or for what only the job's own text names and cannot have."""
        if home := homes().get(name):
            part = getattr(self, home)
            return str(getattr(part, name)()) if getattr(part, "applies", True) else ""
        own = (vars(self)[kind] for kind in ("scheduler", "launcher", "container") if kind in vars(self))
        macro = next((getattr(part, name) for part in own if hasattr(part, name)), None)
        return str(macro()) if macro else plain_functions().get(name, "")


class _Likeness:
    """A plan as a cache key, equal to that of any plan with the same parts."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.case, self.request = case_of(plan), plan.request._replace(walltime=None)
        self._hashed = (plan.profile, self.case, self.request, *plan.job.env)
        self._values = (self._hashed, _plan_values(plan), _job_values(vars(plan.job)))

    def __hash__(self) -> int:
        return hash(self._hashed)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Likeness) and self._values == other._values


@functools.lru_cache(maxsize=16)
def _shared_parts(like: _Likeness) -> Parts:
    job = like.plan.job.model_copy(update=_JOB_WITHOUT | {"env": frozenset(like.plan.job.env)})
    return Parts(like.plan._replace(job=job, request=like.request, **_PLAN_WITHOUT), like.case)


def parts_for(plan: Plan) -> Parts:
    return _shared_parts(_Likeness(plan))
