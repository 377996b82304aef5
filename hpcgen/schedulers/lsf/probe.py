"""A profile for the live LSF cluster."""

import os
import re
from typing import Any

from hpcgen.errors import HpcgenError, refusal
from hpcgen.files import read_bytes
from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.lsf.hosts import USERS_OWN, members, read_groups, read_hosts
from hpcgen.schedulers.lsf.releases import SINCE
from hpcgen.schedulers.survey import Draft, NodeTypes, find_mpi, optional
from hpcgen.units import format_duration, format_size, parse_size

Settings = dict[str, str]

_SYNTAX = {"EXTEND": "extended", "Y": "basic", "N": "legacy"}
_UNITS = {"K": "KB", "M": "MB", "G": "GB", "T": "TB"}
# A time, a size, or up to three counts.
_LIMIT = re.compile(r"[\d.]+ min(?: of \S+)?|[\d.]+ ?[KMGTPE]B?\b|\d+(?: \d+(?![\d.]| min| [KMGTPE])){0,2}")


def probe() -> str:
    identity = ask(["lsid"]).checked()
    if not (version := re.search(r"LSF\b[^\n\d]*(\d{1,4}(?:\.\d{1,4}){1,3})", identity)):
        raise refusal("lsid names no version of LSF", identity)
    name = re.search(r"cluster name is (\S+)", identity)
    parameters = _settings(optional(["bparams", "-a"], USERS_OWN) or "")
    conf, hosts, groups = _lsf_conf(), read_hosts(), read_groups()
    blocks = re.split(r"^QUEUE: *", ask(["bqueues", "-l"], hide=USERS_OWN).checked(), flags=re.MULTILINE)[1:]
    queues = {block.split()[0]: block for block in blocks}
    types = NodeTypes(hosts)

    draft = Draft("lsf", f"{name[1] if name else 'Cluster'}, LSF {version[1]}")
    if parameters.get("MAX_JOB_ARRAY_SIZE", "").isdecimal():
        draft.add("max_array_index", parameters["MAX_JOB_ARRAY_SIZE"])
    if mpi := find_mpi():
        draft.add("mpi", mpi, why="the mpirun on PATH")
    else:
        draft.unknown("which MPI jobs use. Load its module and probe again.", "mpi: openmpi")
    draft.add("default_queue", next((queue for queue, block in queues.items() if _is_default(block)), None))
    draft.section("lsf")
    draft.add("version", version[1], 1)
    _describe_set_up(draft, (*map(int, version[1].split(".")), 0, 0)[:4], conf, parameters)
    nodes = {queue: types.of(members(_host_names(block), hosts, groups)) for queue, block in queues.items()}
    limits_jobs = (conf or {}).get("LSB_JOB_MEMLIMIT") == "Y"
    draft.section("queues", {name: _queue(queues[name], nodes[name], limits_jobs=limits_jobs) for name in queues})
    if not limits_jobs and (limited := [queue for queue, block in queues.items() if "MEMLIMIT" in _limits(block)]):
        draft.unknown(f"what the MEMLIMIT of {', '.join(limited)} is for. If for a job, add `max_memory`.", depth=1)
    if unplaced := [queue for queue in queues if not nodes[queue]]:
        draft.unknown(f"the hosts of {', '.join(unplaced)}. Give each a `node`.", depth=1)
    draft.unknown("limits in lsb.resources, which `blimits -c` lists, and the rules of any esub.", depth=1)
    draft.section("node_types", types.types)
    if any(host.gpus is None for host in hosts.values()):
        draft.unknown("the GPUs, which `bhosts -gpu` does not list here. Give each type its `gpus`.", depth=1)
    if types.models:
        draft.section("gpu_models", {alias: {"gmodel": model} for model, alias in types.models.items()})
    return draft.text()


def _settings(text: str) -> Settings:
    found = re.findall(r"^[ \t]*(\w+)[ \t]*=([^#\n]*)", text, re.MULTILINE)
    return {name: value.strip().strip("\"'").upper() for name, value in found}


def _lsf_conf() -> Settings | None:
    try:
        return _settings(os.fsdecode(read_bytes(os.path.join(os.environ.get("LSF_ENVDIR") or "/etc", "lsf.conf"))))
    except HpcgenError:
        return None


def _describe_set_up(draft: Draft, version: tuple[int, ...], conf: Settings | None, parameters: Settings) -> None:
    if conf is None:
        draft.unknown("all that lsf.conf says, since it is not in $LSF_ENVDIR.", depth=1)
    known = conf or {}
    if syntax := _SYNTAX.get(known.get("LSB_GPU_NEW_SYNTAX", "")):
        draft.add("gpu_syntax", syntax, 1, "LSB_GPU_NEW_SYNTAX")
    elif version < SINCE["-gpu"] or (conf is not None and version < (10, 1, 0, 14)):
        draft.add("gpu_syntax", "legacy", 1, "LSB_GPU_NEW_SYNTAX is not set")
    else:
        draft.unknown("whether bsub takes -gpu, as current releases always do. If not:", "gpu_syntax: legacy", 1)

    if unit := _UNITS.get(known.get("LSF_UNIT_FOR_LIMITS", "")[:1]):
        draft.add("memory_unit", unit, 1, "LSF_UNIT_FOR_LIMITS")
    elif version < SINCE["a unit in an amount"]:
        draft.unknown("the unit of a bare amount, without which no job can ask for memory.", "memory_unit: MB", 1)
    else:
        draft.unknown("the unit of a bare amount. That is harmless, since each is written with its own.", depth=1)

    has_suffix = version >= SINCE["/host"]
    if "Y" in (parameters.get("RESOURCE_RESERVE_PER_TASK"), parameters.get("RESOURCE_RESERVE_PER_SLOT")):
        draft.add("memory_scope", "slot", 1, "RESOURCE_RESERVE_PER_TASK")
        draft.add("gpu_scope", None if has_suffix and syntax != "legacy" else "slot", 1, "the same")
    else:
        meanwhile = "Amounts are written with /host, which holds either way" if has_suffix else "If it does"
        draft.unknown(f"whether lsb.resources reserves memory per slot. {meanwhile}.", "memory_scope: slot", 1)

    if known.get("LSB_JOB_MEMLIMIT") == "Y":
        draft.add("limit_scope", "job", 1, "LSB_JOB_MEMLIMIT")
    else:
        draft.unknown("what -M is for, so none is written. Under memory cgroups it is often:", "limit_scope: slot", 1)


def _is_default(block: str) -> bool:
    return bool(re.search(r"This is (the|one of the) default queue", block))


def _host_names(block: str) -> list[str]:
    line = re.search(r"^HOSTS:(.*)", block, re.MULTILINE)
    return line[1].split() if line else []


def _limits(block: str) -> dict[str, str]:
    """A queue's highest limits. Several share a line of headings and the line below it."""
    # Default limits come first, under the same headings.
    highest = re.sub(r"DEFAULT LIMITS:.*?(?:MAXIMUM LIMITS:|$)", "", block, flags=re.DOTALL)
    limits: dict[str, str] = {}
    for names, amounts in re.findall(r"^ *((?:[A-Z]+LIMIT\b *)+)\n(.*)", highest, re.MULTILINE):
        limits |= zip(names.split(), _LIMIT.findall(amounts), strict=False)
    return limits


def _queue(block: str, node: str | list[str] | None, *, limits_jobs: bool) -> dict[str, Any]:
    limits = _limits(block)
    minutes = re.match(r"[\d.]+(?= min)", limits.get("RUNLIMIT", ""))
    seconds = round(float(minutes[0]) * 60) if minutes else 0
    # The most; or the fewest and the most; or those with the default between them.
    tasks = [int(number) for number in re.findall(r"\d+", limits.get("TASKLIMIT") or limits.get("PROCLIMIT", ""))]
    memory = re.fullmatch(r"([1-9][\d.]*) ?([KMGT])B?", limits.get("MEMLIMIT", "")) if limits_jobs else None
    restricted = re.search(r"\bClosed:|ONLY_INTERACTIVE|^USERS:(?! *all\b)", block, re.MULTILINE)
    return {
        "node": node,
        "max_walltime": format_duration(seconds) if seconds else None,
        "min_cpus": tasks[0] if tasks[1:] and tasks[0] > 1 else None,
        "max_cpus": tasks[-1] if tasks else None,
        "max_memory": format_size(parse_size(memory[1] + memory[2])) if memory else None,
        "by_name_only": True if restricted and not _is_default(block) else None,
    }
