"""A profile for the live PBS cluster."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from hpcgen.schedulers.pbs.listing import Row, listed
from hpcgen.schedulers.survey import Draft, Host, NodeTypes, find_mpi, optional
from hpcgen.units import format_duration, format_size

# Each site names this resource itself.
_MODEL_RESOURCES = ("gpu_type", "gpu_model", "gputype", "accelerator_model")
_LIMITS = {
    "resources_min.nodect": "min_nodes",
    "resources_max.nodect": "max_nodes",
    "resources_min.ngpus": "min_gpus",
    "resources_max.ngpus": "max_gpus",
    "resources_min.ncpus": "min_cpus",
    "resources_max.ncpus": "max_cpus",
    "resources_max.mem": "max_memory",
    "resources_max.walltime": "max_walltime",
}
_SPELLERS = {"max_memory": format_size, "max_walltime": format_duration}


def probe() -> str:
    (name, server), *_ = _read(["qstat", "-B", "-f"], "Server").items()
    queues = {
        name: row for name, row in _read(["qstat", "-Q", "-f"], "Queue").items() if not re.fullmatch(r"[RSM]\d+", name)
    }
    vnodes = _read(["pbsnodes", "-a"], "nodes")
    resource = next((each for each in _MODEL_RESOURCES if any(_has(row, each) for row in vnodes.values())), "")
    by_host: dict[str, list[Row]] = {}
    for vnode, row in vnodes.items():
        by_host.setdefault(_has(row, "host") or vnode, []).append(row)
    types = NodeTypes({host: _host(rows, resource) for host, rows in by_host.items()})

    draft = Draft("pbs", f"{name}, PBS {server.get('pbs_version', '')}".strip())
    draft.add(
        "max_array_index", (_amount(server.get("max_array_size")) or 10000) - 1, why="PBS limits only their number"
    )
    _mpi(draft)
    if any(key.endswith(("default_chunk.mem", "resources_default.mem")) for key in server):
        draft.add("pbs", {"default_memory": True})
    draft.unknown("whether the account goes to -A or to -P.", "pbs: {account_option: P}")
    open_queues = {name: row for name, row in queues.items() if row.get("from_route_only") != "True"}
    default = server.get("default_queue")
    draft.add("default_queue", default if default in open_queues else None)
    draft.section("queues")
    for name, row in open_queues.items():
        ends = _destinations(name, queues)
        hosts = (host for host, rows in by_host.items() if any(_serves(rows, end, vnodes.values()) for end in ends))
        restricted = row.get("enabled") != "True" or any(
            re.match("acl_.*enable", key) and row[key] == "True" for key in row
        )
        keys = {"node": types.of(hosts), **_limits(row, [queues[end] for end in ends], server)}
        draft.entry(name, keys | {"by_name_only": (restricted and name != default) or None})
    draft.section("node_types", types.types)
    if any(kind["gpus"] for kind in types.types.values()) and not resource:
        draft.unknown("the GPUs' model. For AMD's or Intel's, add `gpu_vendor`.", depth=1)
    if types.models:
        draft.section("gpu_models", {alias: {"chunk": f"{resource}={model}"} for model, alias in types.models.items()})
    return draft.text()


def _read(words: list[str], section: str) -> dict[str, Row]:
    rows, answer = listed(words, section)
    if answer.status != 0 or not rows:
        raise answer.failure()
    return rows


def _has(vnode: Row, resource: str) -> str:
    return vnode.get(f"resources_available.{resource}", "")


def _amount(text: str | None) -> int | None:
    """A count, the seconds in a time, or the megabytes in a size."""
    if found := re.fullmatch(r"([0-9]+):([0-9]+):([0-9]+)", text or ""):
        return int(found[1]) * 3600 + int(found[2]) * 60 + int(found[3])
    if found := re.fullmatch(r"([0-9]+)([kmgtp]?)b", (text or "").lower()):
        return int(found[1]) << 10 * " kmgtp".index(found[2] or " ") >> 20
    return int(text) if text and text.isdecimal() else None


def _host(vnodes: list[Row], resource: str) -> Host:
    """The cgroups hook may cut a host into a vnode for each socket."""
    cpus, memory, gpus = (sum(_amount(_has(row, key)) or 0 for row in vnodes) for key in ("ncpus", "mem", "ngpus"))
    # It may list a family after the model.
    model = next(filter(None, (_has(row, resource) for row in vnodes)), "").partition(",")[0]
    return Host(cpus or None, memory or None, gpus, (model,) * gpus if model else ())


def _destinations(queue: str, queues: Mapping[str, Row]) -> list[str]:
    """The queues in which its jobs can run."""
    reached = [queue]
    for name in reached:
        reached += [
            each
            for each in queues[name].get("route_destinations", "").split(",")
            if each in queues and each not in reached
        ]
    return [name for name in reached if "route_destinations" not in queues[name]]


def _serves(host: list[Row], queue: str, vnodes: Iterable[Row]) -> bool:
    """A queue with nodes of its own uses only those."""
    owner = queue if any(row.get("queue") == queue for row in vnodes) else None
    return any(row.get("queue") == owner for row in host)


def _limits(queue: Row, destinations: list[Row], server: Row) -> dict[str, Any]:
    """A routing queue's are the widest of its destinations'. A job beyond all of those gets an id, and vanishes."""
    keys: dict[str, Any] = {}
    for attribute, key in _LIMITS.items():
        widest, tightest = (max, min) if key.startswith("max") else (min, max)
        each = [_amount(row.get(attribute, server.get(attribute))) for row in destinations]
        known = [amount for amount in each if amount is not None]
        limits = [_amount(queue.get(attribute)), widest(known) if known and len(known) == len(each) else None]
        limit = tightest((amount for amount in limits if amount is not None), default=None)
        if limit or (limit == 0 and key == "max_gpus"):
            keys[key] = _SPELLERS.get(key, int)(limit)
    return keys


def _mpi(draft: Draft) -> None:
    if "PALS" in (optional(["mpiexec", "--version"]) or "").upper() or optional(["palstat", "--version"]):
        draft.add("mpi", "pals")
    elif mpi := find_mpi():
        draft.add("mpi", mpi, why="that of the mpirun on PATH")
    else:
        draft.unknown("the MPI: openmpi, mpich, intelmpi, or pals for HPE's mpiexec.", "mpi: openmpi")
