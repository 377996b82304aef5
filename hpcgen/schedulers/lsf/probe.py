"""A profile for the live LSF cluster."""

import os
import re
from typing import Any

from hpcgen.errors import HpcgenError, refusal
from hpcgen.files import read_bytes
from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.lsf.gpus import FIX_PACK
from hpcgen.schedulers.survey import Draft, Host, NodeTypes, find_mpi, optional
from hpcgen.units import format_duration, parse_size

Settings = dict[str, str]

_SYNTAX = {"EXTEND": "extended", "Y": "basic", "N": "legacy"}
_UNITS = {"K": "KB", "M": "MB", "G": "GB", "T": "TB"}


def probe() -> str:
    identity = ask(["lsid"]).checked()
    if not (version := re.search(r"LSF\b[^\n\d]*(\d{1,4}(?:\.\d{1,4}){1,3})", identity)):
        raise refusal("lsid names no version of LSF", identity)
    name = re.search(r"cluster name is (\S+)", identity)
    parameters = _settings(optional(["bparams", "-a"]) or "")
    hosts, models = _hosts()
    blocks = re.split(r"^QUEUE: *", ask(["bqueues", "-l"]).checked(), flags=re.MULTILINE)[1:]
    queues = {block.split()[0]: block for block in blocks}
    groups = _groups() if any(re.search(r"^HOSTS:.*/", block, re.MULTILINE) for block in blocks) else {}
    members = {queue: _members(block, hosts, groups) for queue, block in queues.items()}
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
    _describe_set_up(draft, (*map(int, version[1].split(".")), 0, 0)[:4], _lsf_conf(), parameters)
    draft.section("queues", {queue: _queue(block, types.of(members[queue])) for queue, block in queues.items()})
    if unplaced := [queue for queue in queues if not types.of(members[queue])]:
        draft.unknown(f"the hosts of {', '.join(unplaced)}. Give each a `node`.", depth=1)
    draft.unknown("limits in lsb.resources, which `blimits -c` lists, and the rules of any esub.", depth=1)
    draft.section("node_types", types.types)
    if any(host.gpus is None for host in hosts.values()):
        draft.unknown("the GPUs, which `bhosts -gpu` does not list here. Give each type its `gpus`.", depth=1)
    if models:
        draft.section("gpu_models", {alias: {"gmodel": model} for model, alias in models.items()})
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
    elif version < (10, 1, 0, FIX_PACK["-gpu"]) or (conf is not None and version < (10, 1, 0, 14)):
        draft.add("gpu_syntax", "legacy", 1, "LSB_GPU_NEW_SYNTAX is not set")
    else:
        draft.unknown("whether bsub takes -gpu, as current releases always do. If not:", "gpu_syntax: legacy", 1)

    if unit := _UNITS.get(known.get("LSF_UNIT_FOR_LIMITS", "")[:1]):
        draft.add("memory_unit", unit, 1, "LSF_UNIT_FOR_LIMITS")
    else:
        draft.unknown("the unit of a bare amount. That is harmless, since each is written with its own.", depth=1)

    has_suffix = version >= (10, 1, 0, FIX_PACK["/host"])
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


def _rows(table: str | None) -> list[dict[str, str]]:
    """The rows below the heading, by column. Only a host's first row names it."""
    heading: list[str] = []
    rows: list[dict[str, str]] = []
    for line in filter(str.strip, (table or "").splitlines()):
        if line.startswith("HOST_NAME"):
            heading = line.upper().split()
        elif heading:
            host = [rows[-1]["HOST_NAME"]] if line[0].isspace() and rows else []
            rows.append(dict(zip(heading, host + line.split(), strict=False)))
    return rows


def _hosts() -> tuple[dict[str, Host], dict[str, str]]:
    """The hosts that run jobs, and a short name for each of their GPU models."""
    hardware = {row["HOST_NAME"]: row for row in _rows(ask(["lshosts", "-w"]).checked())}
    slots = {row["HOST_NAME"]: row.get("MAX", "-") for row in _rows(optional(["bhosts", "-w"]))}
    gpus: dict[str, list[str]] = {}
    for row in _rows(optional(["bhosts", "-gpu", "-w"])):
        if "MODEL" in row:
            gpus.setdefault(row["HOST_NAME"], []).append(row["MODEL"])
    aliases = _aliases(sorted({model for models in gpus.values() for model in models}))
    hosts = {}
    for name, row in hardware.items():
        cpus = next((int(text) for text in (slots.get(name, ""), row.get("NCPUS", "")) if text.isdecimal()), None)
        if cpus and (name in slots or not slots):
            memory = parse_size(row["MAXMEM"]) if re.fullmatch(r"[1-9][\d.]*[KMGT]", row.get("MAXMEM", "")) else None
            own = gpus.get(name, [])
            hosts[name] = Host(cpus, memory, len(own) if gpus else None, tuple(sorted({aliases[m] for m in own})))
    return hosts, aliases


def _aliases(models: list[str]) -> dict[str, str]:
    """`a100` for NVIDIAA100_SXM4_80GB, or `a100_sxm4_80gb` if the cluster has another A100."""
    full = {model: re.sub(r"^(nvidia|tesla|geforce|quadro|amd|instinct|_)+", "", model.lower()) for model in models}
    short = {model: re.sub(r"^([a-z]+\d+(?:s(?!x))?).*", r"\1", name) for model, name in full.items()}
    chosen = {model: name if [*short.values()].count(name) == 1 else full[model] for model, name in short.items()}
    return {model: name if name and [*chosen.values()].count(name) == 1 else model for model, name in chosen.items()}


def _groups() -> dict[str, list[str]]:
    rows = [line.split() for line in (optional(["bmgroup", "-r", "-w"]) or "").splitlines() if line.strip()]
    return {f"{row[0]}/": row[1:] for row in rows}


def _members(block: str, hosts: dict[str, Host], groups: dict[str, list[str]]) -> list[str]:
    """A queue's hosts. None at all if one of its groups is not known, since a part of them would refuse good jobs."""
    line = re.search(r"^HOSTS:(.*)", block, re.MULTILINE)
    words = [word.partition("+")[0] for word in (line[1] if line else "").split()]
    if any(word.endswith("/") and word.lstrip("~") not in groups for word in words):
        return []
    wanted = {host for word in words for host in groups.get(word, [word])}
    barred = {host for word in words if word.startswith("~") for host in groups.get(word[1:], [word[1:]])}
    return [host for host in hosts if (host in wanted or wanted & {"all", "others"}) and host not in barred]


def _is_default(block: str) -> bool:
    return bool(re.search(r"This is (the|one of the) default queue", block))


def _queue(block: str, node: str | list[str] | None) -> dict[str, Any]:
    # Default limits come first, under the same headings.
    limits = block.rpartition("MAXIMUM LIMITS:")[2]
    # RUNLIMIT may share its lines with CPULIMIT, which comes first.
    times = re.search(r"^[ A-Z]*RUNLIMIT.*\n(.*)", limits, re.MULTILINE)
    minutes = [float(text) for text in re.findall(r"(\d+(?:\.\d+)?) min", times[1] if times else "")]
    tasks = re.search(r"^ *(?:TASK|PROC)LIMIT *\n *(?:\d+ +)*(\d+) *$", limits, re.MULTILINE)
    restricted = re.search(r"\bClosed:|ONLY_INTERACTIVE|^USERS:(?! *all\b)", block, re.MULTILINE)
    return {
        "node": node,
        "max_walltime": format_duration(round(minutes[-1] * 60)) if minutes and minutes[-1] else None,
        "max_cpus": int(tasks[1]) if tasks else None,
        "by_name_only": True if restricted and not _is_default(block) else None,
    }
