"""The test job: its size, its queue and its script."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hpcgen.admin.trials import trial_job
from hpcgen.errors import HpcgenError, refusal
from hpcgen.model import Plan
from hpcgen.pipeline import Planned, plan_job
from hpcgen.shell import quoting
from hpcgen.spec.documents import Document, from_mapping
from hpcgen.spec.profiles import Profile
from hpcgen.templating.parts import parts_for

FILE = "<selftest>"
# Launchers have split values at commas and spaces, and dropped their quotes.
ENV_VALUE = "a b, 'c' \"d\" *"
SETUP_VALUE = "set up"

_COMPILERS = {"intelmpi": ("mpiicx", "mpicc"), "blaunch": ()}


def plan_test(profile: Profile, settings: Sequence[Document], force: bool, witness: str = "") -> Planned:
    """Two nodes of two GPUs in the first queue that takes them; else the nearest that one does.

    The job fails unless its node sees the file `witness`.
    """
    if any(layer.data.keys() & {"command", "script"} for layer in settings):
        raise refusal("selftest runs its own program", "Set neither `command` nor `script`.")
    refusals = []
    for size in _sizes(profile, settings):
        try:
            # The script depends on the node type and the launcher, which only a plan knows.
            draft = _plan(size | {"script": "launch true"}, profile, settings, force).plan
            script = str(parts_for(draft).selftest.script(list(dict.fromkeys(compilers(draft))), witness))
            return _plan(size | {"script": script}, profile, settings, force)
        except HpcgenError as error:
            refusals.append(error)
    raise refusals[0]


def _sizes(profile: Profile, settings: Sequence[Document]) -> list[dict[str, Any]]:
    site = profile.site
    stated = (layer.data.get("queue") for layer in reversed([profile.defaults[None], *settings]))
    named = next((name for name in stated if isinstance(name, str)), None)
    queues: Sequence[str | None] = [site.queue_named(named)] if named else site.open_queues() or [*site.queues]
    sizes = [trial_job(site, queue, 2, 2) for queue in queues or [None]]
    return sorted(sizes, key=lambda size: (not size["gpus_per_node"], size["nodes"] == 1))


def _plan(keys: dict[str, Any], profile: Profile, settings: Sequence[Document], force: bool) -> Planned:
    fixed = {"name": "selftest", "walltime": "5m", "strict": False, "output": "selftest-%j.out", "error": None}
    delivered = {"env": {"SELFTEST_ENV": ENV_VALUE}, "setup": f"SELFTEST_SETUP={quoting.quote(SETUP_VALUE)}"}
    return plan_job(from_mapping(fixed | delivered | keys, FILE), profile, settings, force=force)


def compilers(plan: Plan) -> Iterator[str]:
    """The compilers to try. That of a launcher such as /opt/mpi/bin/mpiexec.mpich is its sibling."""
    folder, program = os.path.split(plan.program(plan.launcher.name))
    if sibling := re.fullmatch(r"mpi(?:run|exec)(.*)", program):
        yield os.path.join(folder, f"mpicc{sibling[1].removeprefix('.hydra')}")
    if not plan.launcher.meets_at_port:
        yield from _COMPILERS.get(plan.launcher.name, ("mpicc",))
