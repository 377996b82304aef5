"""A profile for the live Slurm cluster."""

import re
from typing import Any

from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.survey import Draft, Host, NodeTypes, find_mpi, optional
from hpcgen.units import format_duration, format_size, parse_duration

Fields = dict[str, str]

_PLUGIN_FOR = {"openmpi": "pmix", "mpich": "pmi2", "intelmpi": "pmi2"}
# A partition with any other value is not for every job.
_OPEN = {"State": "UP", "AllowGroups": "ALL", "AllowAccounts": "ALL", "ReqResv": "NO", "RootOnly": "NO"}


def probe() -> str:
    config = dict(re.findall(r"^(\w+) *= (.*)$", ask(["scontrol", "show", "config"]).checked(), re.MULTILINE))
    hosts = {name: _host(keys) for name, keys in _records("node", "NodeName").items()}
    members = _members()
    types = NodeTypes({name: hosts[name] for names in members.values() for name in names if name in hosts})
    partitions = {name: keys for name, keys in _records("partition", "PartitionName").items() if name in members}
    default = next((name for name, keys in partitions.items() if keys.get("Default") == "YES"), None)
    usual = partitions[default] if default else {}

    draft = Draft("slurm", f"{config.get('ClusterName', 'Cluster')}, Slurm {config.get('SLURM_VERSION', '')}".strip())
    if size := _number(config.get("MaxArraySize")):
        draft.add("max_array_index", size - 1)
    _mpi(draft, config.get("MpiDefault", "none"))
    draft.add("default_queue", default)
    draft.section("queues", {name: _queue(keys, types.of(members[name]), usual) for name, keys in partitions.items()})
    if "none" not in config.get("AccountingStorageType", "none").replace("(null)", "none"):
        example = "short: {partition: gpu, qos: short, max_walltime: 1h}"
        draft.unknown("the limits of each QOS and account, which `sacctmgr show qos` lists.", example, 1)
    draft.section("node_types", types.types)
    if any(host.gpus and not host.gpu_models for host in hosts.values()):
        draft.unknown("the model of GPUs without a GRES type. For AMD's, add `gpu_vendor: amd`.", depth=1)
    if models := sorted({model for host in hosts.values() for model in host.gpu_models}):
        draft.section("gpu_models", {model: {"gres": model} for model in models})
    return draft.text()


def _members() -> dict[str, list[str]]:
    """The nodes of each partition that this user can see."""
    members: dict[str, list[str]] = {}
    listing = ask(["sinfo", "--noheader", "--Node", "--format=%R|%N"], hide=("SINFO_",)).checked()
    for partition, node in re.findall(r"^(\S+)\|(\S+) *$", listing, re.MULTILINE):
        members.setdefault(partition, []).append(node)
    return members


def _records(kind: str, first_key: str) -> dict[str, Fields]:
    lines = ask(["scontrol", "--oneliner", "show", kind]).checked().splitlines()
    # Free text such as Reason comes last and may hold anything, so a key's first value counts.
    records = [dict(re.findall(r"(?<!\S)(\w+)=(\S*)", line)[::-1]) for line in lines]
    return {keys[first_key]: keys for keys in records if first_key in keys}


def _number(text: str | None) -> int | None:
    return int(text) or None if text and text.isdecimal() else None


def _host(node: Fields) -> Host:
    # Like gpu:a100:4(S:0-1),shard:8. A node that is cut into MIG devices has several types.
    gres = re.findall(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?(\d+)(?![^,(])", node.get("Gres", ""))
    memory = (_number(node.get("RealMemory")) or 0) - (_number(node.get("MemSpecLimit")) or 0)
    return Host(
        cpus=_number(node.get("CPUEfctv") or node.get("CPUTot")),
        memory=memory if memory > 1 else None,  # 1 is the default of a node whose memory was never set
        gpus=sum(int(count) for _, count in gres),
        gpu_models=tuple(sorted({model for model, _ in gres if model})),
        threads_per_core=_threads(node),
    )


def _threads(node: Fields) -> int:
    """A site may count only a core's first thread as a CPU."""
    cores = (_number(node.get("Sockets")) or 1) * (_number(node.get("CoresPerSocket")) or 1)
    return (_number(node.get("ThreadsPerCore")) or 1) if (_number(node.get("CPUTot")) or 0) > cores else 1


def _queue(partition: Fields, node: str | list[str] | None, default: Fields) -> dict[str, Any]:
    def number(key: str) -> int | None:
        return _number(partition.get(key) or per_gpu.get(key))

    def size(key: str) -> str | None:
        return format_size(megabytes) if (megabytes := number(key)) else None

    per_gpu = dict(re.findall(r"(\w+)=(\d+)", partition.get("JobDefaults", "")))
    time, least = partition.get("MaxTime", ""), number("MinNodes") or 1
    restricted = any(partition.get(key, value) != value for key, value in _OPEN.items())
    preempted = partition.get("PreemptMode", "OFF") not in ("OFF", default.get("PreemptMode"))
    return {
        "node": node,
        "max_walltime": format_duration(parse_duration(time)) if re.search("[1-9]", time) else None,
        "min_nodes": least if least > 1 else None,
        "max_nodes": min(filter(None, (number("MaxNodes"), number("TotalNodes"))), default=None),
        "max_cpus_per_node": number("MaxCPUsPerNode"),
        "max_memory_per_node": size("MaxMemPerNode"),
        "cpus_per_gpu": number("DefCpuPerGPU"),
        "memory_per_gpu": size("DefMemPerGPU"),
        "whole_node": partition.get("OverSubscribe") == "EXCLUSIVE" or None,
        "by_name_only": ((restricted or preempted) and partition is not default) or None,
    }


def _mpi(draft: Draft, default_plugin: str) -> None:
    if default_plugin not in ("none", "(null)"):
        draft.add("mpi", "srun", why=f"with the cluster's default plug-in, {default_plugin}")
    elif (mpi := find_mpi()) and _PLUGIN_FOR[mpi] not in (optional(["srun", "--mpi=list"]) or ""):
        draft.add("mpi", mpi, why=f"srun has no {_PLUGIN_FOR[mpi]} plug-in")
    else:
        draft.add("mpi", "srun", why="each job takes the plug-in that suits its MPI")
