"""A profile for the live Slurm cluster."""

import re
from typing import Any

from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.slurm.qos import NO_QOS, Qos, read_qos, seconds_in
from hpcgen.schedulers.survey import Draft, Host, NodeTypes, find_mpi, optional
from hpcgen.units import format_duration, format_size

Fields = dict[str, str]

_PLUGIN_FOR = {"openmpi": "pmix", "mpich": "pmi2", "intelmpi": "pmi2"}
# A partition with any other value is not for every job.
_OPEN = {"State": "UP", "AllowGroups": "ALL", "AllowAccounts": "ALL", "ReqResv": "NO", "RootOnly": "NO"}
# Slurm 26.05 prints the last two in place of the first two.
_WHOLE_NODES = (("OverSubscribe", "EXCLUSIVE"), ("ExclusiveTopo", "YES"), ("Exclusive", "NODE"), ("Exclusive", "TOPO"))
# With these, a user changes which nodes and partitions are listed.
_USERS_OWN = ("SINFO_", "SCONTROL_")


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
    qos = read_qos() if "limits" in config.get("AccountingStorageEnforce", "") else {}
    draft.section("queues")
    for name, keys in partitions.items():
        limits = _limits(keys, qos.get(keys.get("QoS", ""), NO_QOS))
        draft.entry(name, {"node": types.of(members[name])} | limits | _habits(keys, usual))
    if "none" not in config.get("AccountingStorageType", "none").replace("(null)", "none"):
        which = "each QOS that jobs name, and of each account" if qos else "each QOS and account"
        example = "short: {partition: gpu, qos: short, max_walltime: 1h}"
        draft.unknown(f"the limits of {which}, which `sacctmgr` lists.", example, 1)
    draft.section("node_types", types.types)
    if any(host.gpus and not host.gpu_models for host in hosts.values()):
        draft.unknown("the model of GPUs without a GRES type. For AMD's, add `gpu_vendor: amd`.", depth=1)
    if types.models:
        draft.section("gpu_models", {alias: {"gres": model} for model, alias in types.models.items()})
    return draft.text()


def _members() -> dict[str, list[str]]:
    """The nodes of each partition that this user can see."""
    members: dict[str, list[str]] = {}
    listing = ask(["sinfo", "--noheader", "--Node", "--format=%R|%N"], hide=_USERS_OWN).checked()
    for partition, node in re.findall(r"^(\S+)\|(\S+) *$", listing, re.MULTILINE):
        members.setdefault(partition, []).append(node)
    return members


def _records(kind: str, first_key: str) -> dict[str, Fields]:
    lines = ask(["scontrol", "--oneliner", "show", kind], hide=_USERS_OWN).checked().splitlines()
    # Free text such as Reason comes last and may hold anything, so a key's first value counts.
    records = [dict(re.findall(r"(?<!\S)(\w+)=(\S*)", line)[::-1]) for line in lines]
    return {keys[first_key]: keys for keys in records if first_key in keys}


def _number(text: str | None) -> int | None:
    return int(text) or None if text and text.isdecimal() else None


def _host(node: Fields) -> Host:
    # Like gpu:a100:4(S:0-1),shard:8. A node that is cut into MIG devices has several types.
    gres = re.findall(r"(?:^|,)gpu:(?:(?!no_consume:)([^:,(]+):)?(?:no_consume:)?(\d+)(?![^,(])", node.get("Gres", ""))
    memory = (_number(node.get("RealMemory")) or 0) - (_number(node.get("MemSpecLimit")) or 0)
    return Host(
        cpus=_number(node.get("CPUEfctv") or node.get("CPUTot")),
        memory=memory if memory > 1 else None,  # 1 is the default of a node whose memory was never set
        gpus=sum(int(count) for _, count in gres),
        gpu_models=tuple(sorted(model for model, count in gres if model for _ in range(int(count)))),
        threads_per_core=_threads(node),
    )


def _threads(node: Fields) -> int:
    """A site may count only a core's first thread as a CPU."""
    cores = (_number(node.get("Sockets")) or 1) * (_number(node.get("CoresPerSocket")) or 1)
    return (_number(node.get("ThreadsPerCore")) or 1) if (_number(node.get("CPUTot")) or 0) > cores else 1


def _limits(partition: Fields, qos: Qos) -> dict[str, Any]:
    """The tighter of the partition's own and its QOS's."""

    def tightest(of_qos: int | None, *keys: str) -> int | None:
        return min(filter(None, (of_qos, *(_number(partition.get(key)) for key in keys))), default=None)

    seconds = min(filter(None, (seconds_in(partition.get("MaxTime", "")), qos.seconds)), default=None)
    fewest_nodes = max(_number(partition.get("MinNodes")) or 1, qos.least.get("node", 1))
    return {
        "max_walltime": format_duration(seconds) if seconds else None,
        "min_nodes": fewest_nodes if fewest_nodes > 1 else None,
        "max_nodes": tightest(qos.most.get("node"), "MaxNodes", "TotalNodes"),
        "min_gpus": qos.least.get("gres/gpu") or None,
        "max_gpus": qos.most.get("gres/gpu"),
        "max_gpus_per_node": qos.most_per_node.get("gres/gpu"),
        "min_cpus": qos.least.get("cpu") or None,
        "max_cpus": qos.most.get("cpu") or None,
        "max_cpus_per_node": tightest(qos.most_per_node.get("cpu"), "MaxCPUsPerNode"),
        "max_memory": _size(qos.most.get("mem")),
        "max_memory_per_node": _size(tightest(qos.most_per_node.get("mem"), "MaxMemPerNode")),
    }


def _habits(partition: Fields, default: Fields) -> dict[str, Any]:
    """What a job gets unasked, and whether the partition is for every job."""
    per_gpu = dict(re.findall(r"(\w+)=(\d+)", partition.get("JobDefaults", "")))
    restricted = any(partition.get(key, value) != value for key, value in _OPEN.items())
    preempted = partition.get("PreemptMode", "OFF") not in ("OFF", default.get("PreemptMode"))
    return {
        "cpus_per_gpu": _number(per_gpu.get("DefCpuPerGPU")),
        "memory_per_gpu": _size(_number(per_gpu.get("DefMemPerGPU"))),
        "whole_node": any(partition.get(key) == value for key, value in _WHOLE_NODES) or None,
        "by_name_only": ((restricted or preempted) and partition is not default) or None,
    }


def _size(megabytes: int | None) -> str | None:
    return format_size(megabytes) if megabytes else None


def _mpi(draft: Draft, default_plugin: str) -> None:
    if default_plugin not in ("none", "(null)"):
        draft.add("mpi", "srun", why=f"with the cluster's default plug-in, {default_plugin}")
    elif (mpi := find_mpi()) and _PLUGIN_FOR[mpi] not in (optional(["srun", "--mpi=list"]) or ""):
        draft.add("mpi", mpi, why=f"srun has no {_PLUGIN_FOR[mpi]} plug-in")
    else:
        draft.add("mpi", "srun", why="each job takes the plug-in that suits its MPI")
