"""Judging the findings. A check passes only on evidence; without any it is `not checked`, which is no failure."""

import itertools
from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from hpcgen.admin.selftest.findings import Findings, Rank
from hpcgen.admin.selftest.job import ENV_VALUE, SETUP_VALUE, compilers
from hpcgen.errors import counted, either
from hpcgen.model import Plan
from hpcgen.units import format_ids

QUOTED_LINES = 4
MAX_THREADS_PER_CORE = 4


class Outcome(NamedTuple):
    result: Literal["passed", "FAILED", "not checked"]
    detail: str = ""
    remedy: str = ""
    """It names the profile key to change."""
    log: tuple[str, ...] = ()


def judge(plan: Plan, findings: Findings) -> dict[str, Outcome]:
    outcomes = {}
    for title, check in _CHECKS.items():
        if check is not _started and not findings.ranks:
            outcomes[title] = Outcome("not checked", "no rank reported")
        elif check in (_used_once, _allocated, _near) and not plan.request.gpus_per_node:
            outcomes[title] = Outcome("not checked", "the job has no GPUs")
        else:
            outcomes[title] = check(plan, findings)
    return outcomes


def _launcher_keys(plan: Plan) -> str:
    return f"`mpi` (now {plan.launcher.name}) or `programs.{plan.launcher.name}`"


class _Setting(NamedTuple):
    key: str
    value: str | None
    advice: str


def _mpi_setting(plan: Plan) -> _Setting | None:
    if not (hint := plan.scheduler.mpi_hint) or plan.launcher.name not in plan.scheduler.launchers:
        return None
    return _Setting(f"{plan.scheduler.name}.{hint[0]}", getattr(plan.settings, hint[0]), hint[1])


def _pairs_on_a_host(findings: Findings) -> list[tuple[Rank, Rank]]:
    return [(one, other) for one, other in itertools.combinations(findings.ranks, 2) if one.host == other.host]


def _started(plan: Plan, findings: Findings) -> Outcome:
    nodes, each = plan.request.nodes, plan.ranks_per_node
    per_host = Counter(rank.host for rank in findings.ranks)
    log = (*findings.complaints.get("", ()), *findings.complaints.get("job", ()))[:QUOTED_LINES]
    if "job" not in findings.steps:
        remedy = "Check `setup`, `login_shell`, `defaults.modules` and `submit`."
        return Outcome("FAILED", "the job stopped before its launch", remedy, log)
    if [rank.rank for rank in findings.ranks] != list(range(nodes * each)):
        remedy = f"Check {_launcher_keys(plan)}"
        if any(plan.gpu_variable in line for line in log):
            remedy += f", and how GPUs are asked for: {plan.scheduler.gpu_hint}"
        elif (setting := _mpi_setting(plan)) and setting.value:
            remedy += f", and `{setting.key}` (now {setting.value})"
        return Outcome("FAILED", f"{len(findings.ranks)} of {nodes * each} ranks reported", f"{remedy}.", log)
    if list(per_host.values()) != [each] * nodes:
        spread = ", ".join(f"{count} on {host}" for host, count in per_host.items())
        return Outcome("FAILED", f"{spread}, not {each} on each of {nodes} hosts", f"Check {_launcher_keys(plan)}.")
    if (status := findings.steps.get("launched", {}).get("status")) != "0":
        ending = f"ended with status {status}" if status else "never returned"
        return Outcome("FAILED", f"the launcher {ending}", f"Check {_launcher_keys(plan)}.", log)
    return Outcome("passed", f"{counted(nodes * each, 'rank')} on {counted(nodes, 'host')}")


def _used_once(plan: Plan, findings: Findings) -> Outcome:
    gpus, ranks = plan.request.gpus_per_node, plan.ranks_per_node
    remedy = f"Check {plan.scheduler.gpu_hint}, and that nothing in `setup` or `programs` sets {plan.gpu_variable}."
    if ranks > gpus:
        remedy = f"{ranks} ranks run on {counted(gpus, 'GPU')}. Remove `defaults.tasks_per_node`, or lower it."
    if without := next((rank for rank in findings.ranks if not rank.gpu), None):
        return Outcome("FAILED", f"rank {without.rank} has no GPU", remedy)
    for one, other in _pairs_on_a_host(findings):
        # Under a cgroup for each task every GPU is number 0, and only the bus tells them apart.
        if one.gpu == other.gpu and (one.bus == other.bus or not one.bus or not other.bus):
            return Outcome("FAILED", f"ranks {one.rank} and {other.rank} share GPU {one.gpu} on {one.host}", remedy)
    if ranks < gpus:
        detail = f"each host has {gpus} GPUs for {counted(ranks, 'rank')}"
        return Outcome("not checked", detail, "Remove `defaults.tasks_per_node` to use one rank for each.")
    return Outcome("passed", f"{counted(len(findings.ranks), 'GPU')}, one for each rank")


def _allocated(plan: Plan, findings: Findings) -> Outcome:
    doubt = ""
    remedy = f"Check {_launcher_keys(plan)}, and that `setup` leaves {plan.gpu_variable} alone."
    for rank in findings.ranks:
        names = (rank.host, rank.host.partition(".")[0])
        host = next((host for host in findings.allocation if {host, host.partition(".")[0]} & {*names}), None)
        if not host and plan.launcher.name in plan.scheduler.launchers:
            host = rank.node
        if rank.given:
            if rank.gpu not in rank.given.split(",") and not rank.under_mps:
                detail = f"rank {rank.rank} has GPU {rank.gpu} on {rank.host}, where the job holds {rank.given}"
                return Outcome("FAILED", detail, remedy)
        elif not (given := findings.allocation.get(host or "")):
            doubt = f"{plan.scheduler.title} lists no GPUs of the job on {rank.host}"
        elif len(given) != plan.request.gpus_per_node and not plan.whole_node:
            detail = f"the job asked for {plan.request.gpus_per_node} GPUs on {rank.host}, and holds {len(given)}"
            return Outcome("FAILED", detail, f"Check {plan.scheduler.gpu_hint}; or set `whole_node`, if it is so.")
        elif rank.number is None or rank.gpu.startswith("MIG-"):
            doubt = f"{rank.gpu} cannot be matched with the scheduler's numbers"
        elif rank.bus and rank.in_sight <= len(given):
            continue  # a cgroup hides all the others
        elif all(other.minor in given for other in findings.ranks if other.host == rank.host):
            continue  # the record counts device files, as LSF's does
        elif rank.number not in given:
            # A cgroup or an MPS daemon numbers the job's GPUs from 0. Only the driver's list tells that from a fault.
            if rank.number >= len(given) or (rank.in_sight and not rank.under_mps):
                detail = f"rank {rank.rank} has GPU {rank.gpu} on {rank.host}, where the job holds {format_ids(given)}"
                return Outcome("FAILED", detail, remedy)
            doubt = f"the GPUs on {rank.host} seem to be renumbered, and the driver cannot confirm it"
    return Outcome("not checked", doubt) if doubt else Outcome("passed", f"as {plan.scheduler.title}'s record says")


def _blind(plan: Plan, findings: Findings) -> Outcome | None:
    """Without the GPU's bus id there is nothing to bind to, or to check against."""
    if not plan.request.gpus_per_node or not (rank := next((rank for rank in findings.ranks if not rank.bus), None)):
        return None
    source = {"nvidia": "nvidia-smi", "amd": "the amdgpu driver", "intel": "the i915 or xe driver"}[plan.vendor]
    remedy = f"Make {source} available to jobs, or correct `gpu_vendor` under `node_types`."
    return Outcome("not checked", f"{source} does not list GPU {rank.gpu} on {rank.host}, so ranks run unbound", remedy)


def _why_unbound(plan: Plan, rank: Rank) -> str:
    if plan.bind != "gpu" and not plan.launcher.binds:
        return "Set `defaults.bind: gpu`, or remove that key."
    if plan.request.gpus_per_node and not rank.near:
        return "The kernel does not know where the GPUs are: give the node type `gpu_cpus`."
    return "Look for `running unbound` in the log, and check the node type's `reserved_cpus`."


def _near(plan: Plan, findings: Findings) -> Outcome:
    if blind := _blind(plan, findings):
        return blind
    for rank in findings.ranks:
        # A share that is too small for the rank is rightly topped up from further away.
        topped_up = rank.cpus & rank.near and len(rank.cpus) < plan.cpus_per_rank + MAX_THREADS_PER_CORE
        bound = not any(rank in pair and pair[0].cpus & pair[1].cpus for pair in _pairs_on_a_host(findings))
        if rank.near and not rank.cpus <= rank.near and not (topped_up and bound):
            detail = (
                f"rank {rank.rank} has cores {format_ids(rank.cpus)}, and its GPU is next to {format_ids(rank.near)}"
            )
            remedy = _why_unbound(plan, rank)
            if bound and plan.bind == "gpu":
                ways = either((*plan.scheduler.near_hints, "`defaults.exclusive: true`"))
                remedy = f"The job got too few cores there. Add {ways}."
            return Outcome("FAILED", detail, remedy)
    if unplaced := next((rank for rank in findings.ranks if not rank.near), None):
        return Outcome("not checked", f"the kernel of {unplaced.host} does not say which cores are next to its GPUs")
    return Outcome("passed")


def _not_shared(plan: Plan, findings: Findings) -> Outcome:
    pairs = _pairs_on_a_host(findings)
    for one, other in pairs:
        if shared := one.cpus & other.cpus:
            if one.online < plan.ranks_per_node:
                return Outcome("not checked", f"{one.host} has fewer CPUs than ranks")
            detail = f"ranks {one.rank} and {other.rank} share cores {format_ids(shared)} on {one.host}"
            return _blind(plan, findings) or Outcome("FAILED", detail, _why_unbound(plan, one))
    return Outcome("passed") if pairs else Outcome("not checked", "each host has one rank")


def _delivered(plan: Plan, findings: Findings) -> Outcome:
    folder = findings.steps.get("job", {}).get("folder")
    for rank in findings.ranks:
        wanted = {"`env`": (rank.env, ENV_VALUE), "`setup`": (rank.setup, SETUP_VALUE), "folder": (rank.folder, folder)}
        for what, (got, value) in wanted.items():
            if got != value:
                detail = f"rank {rank.rank} on {rank.host} got {got!r} for the job's {what}, not {value!r}"
                return Outcome("FAILED", detail, f"Check {_launcher_keys(plan)}.")
    return Outcome("passed", "`env`, `setup` and the folder")


def _one_world(plan: Plan, findings: Findings) -> Outcome:
    if not (tried := [*compilers(plan)]):
        return Outcome("not checked", f"{plan.launcher.name} does not start MPI programs")
    if not findings.steps.keys() & {"compiled", "end"}:
        return Outcome("not checked", "the job ended before this step")
    if not (compiled := findings.steps.get("compiled")):
        return Outcome("not checked", f"the node has no {tried[0]}", "Add your MPI's module to `defaults.modules`.")
    if compiled.get("status") != "0":
        log = tuple(findings.complaints.get("launched", ())[:QUOTED_LINES])
        return Outcome("not checked", f"{compiled.get('compiler')} cannot build on the node", log=log)
    size = plan.request.nodes * plan.ranks_per_node
    status = findings.steps.get("world_ended", {}).get("status")
    sizes = sorted({world.get(key, "?") for world in findings.worlds for key in ("size", "reached")})
    if sizes == [str(size)] and len(findings.worlds) == size and status == "0":
        return Outcome("passed", f"{counted(size, 'rank')}, built with {compiled.get('compiler')}")
    detail = f"the MPI program {f'ended with status {status}' if status else 'never ended'}"
    if sizes and sizes != [str(size)]:
        detail = f"ranks are in worlds of {' and '.join(sizes)}, not one of {size}"
    remedy = f"Make {_launcher_keys(plan)} match the MPI of {compiled.get('compiler')}."
    if setting := _mpi_setting(plan):
        remedy = f"Change `{setting.key}` (now {setting.value or 'left to each job'}): {setting.advice}"
    return Outcome("FAILED", detail, remedy, tuple(findings.complaints.get("compiled", ())[:QUOTED_LINES]))


_CHECKS: dict[str, Callable[[Plan, Findings], Outcome]] = {
    "Every rank started": _started,
    "Every GPU used once": _used_once,
    "GPUs from this job's allocation": _allocated,
    "Cores near their GPU": _near,
    "Cores not shared": _not_shared,
    "Environment delivered": _delivered,
    "One MPI world": _one_world,
}
