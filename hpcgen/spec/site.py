"""The site profile."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import Field

from hpcgen.errors import BadValue, did_you_mean
from hpcgen.spec import fields
from hpcgen.spec.fields import (
    Amount,
    Count,
    Flag,
    Line,
    Lines,
    Megabytes,
    Names,
    Parsed,
    Seconds,
    Section,
    Shell,
    Words,
    choice,
    one_of,
    one_or_list,
    several,
    split_commas,
)
from hpcgen.spec.job import GpuMode, JobKeys, MpiName, SchedulerName

Vendor = Literal["nvidia", "amd"]
MemoryScope = Literal["slot", "host", "job"]
GpuScope = Literal["host", "slot"]
MemoryUnit = Literal["KB", "MB", "GB", "TB"]
GpuSyntax = Literal["legacy", "basic", "extended"]
Allocation = Literal["slots", "nodes"]
GpuRequest = Literal["gres", "gpus-per-node", "gpus", "step"]
SubmitForm = Literal["stdin", "file"]
Program = Literal[MpiName, "torchrun", "deepspeed", "accelerate", "apptainer", "singularity", "docker", "podman"]


def _version(value: Any) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){0,3}", fields.text(value).strip()):
        raise BadValue(f"`{value}` is not an LSF version", "Write what `lsid` prints, like `10.1.0.14`.")
    return (*map(int, value.split(".")), 0, 0, 0)[:4]


def _job_key(value: Any) -> str:
    key = fields.line(value)
    model: Any = JobKeys
    for part in key.split("."):
        known = getattr(model, "model_fields", {})
        if part not in known:
            raise BadValue(f"`{key}` is not a job key", did_you_mean(part, known))
        model = (get_args(known[part].annotation) or [known[part].annotation])[0]
    return key


class NodeType(Section):
    cpus: Count = Field(None, description="CPUs, as the scheduler counts them, reserved ones included.")
    threads_per_core: Annotated[int, fields.AS_COUNT] = Field(1, description="How many of those CPUs make a core.")
    reserved_cpus: Annotated[tuple[int, ...], fields.AS_CPU_LIST] = Field((), description="CPUs that jobs never get.")
    memory: Megabytes = Field(None, description="The memory that a job may ask for.")
    gpus: Amount = Field(None, description="GPUs.")
    gpu_vendor: Annotated[Vendor, choice(Vendor)] = Field("nvidia", description="The GPUs' maker.")
    gpu_model: Line = Field(None, description="The name that jobs give in gpu.model.")
    gpu_memory: Megabytes = Field(None, description="The memory of each GPU, which gpu.memory may not exceed.")
    gpu_cpus: Annotated[tuple[tuple[int, ...], ...], Parsed(several(fields.AS_CPU_LIST.parse), {"type": "array"})] = (
        Field((), description="The CPUs next to each GPU, for nodes that cannot say.")
    )

    @property
    def usable_cpus(self) -> int | None:
        return self.cpus and self.cpus - sum(cpu < self.cpus for cpu in self.reserved_cpus)


class GpuModel(Section):
    """How the site asks for a GPU model. With no key, the queue alone decides."""

    gmodel: Line = Field(None, description="LSF: the gmodel value.")
    select: Line = Field(None, description="LSF: a select[] condition.")
    gres: Line = Field(None, description="Slurm: the GRES type.")
    constraint: Line = Field(None, description="Slurm: a node feature.")


class Rules(Section):
    """What a site asks of every job, or a queue of its own. A queue's value replaces the site's."""

    node: Names = Field((), description="The node type, or a list of them.")
    whole_node: Flag = Field(False, description="Jobs always get whole nodes.")
    require: Annotated[tuple[str, ...], Parsed(several(_job_key, split_commas), one_or_list({"type": "string"}))] = (
        Field((), description="Job keys that must be given. A queue adds to the site's.")
    )
    gpu_modes: Annotated[
        tuple[GpuMode, ...], Parsed(several(one_of(*get_args(GpuMode)), split_commas), one_or_list({"type": "string"}))
    ] = Field((), description="The GPU modes that are allowed. Default: all.")
    dedicated_gpus: Flag = Field(False, description="Refuse gpu.dedicated: false.")
    cpus_per_gpu: Count = Field(None, description="CPUs that a job gets with each GPU, unless it says.")
    memory_per_gpu: Megabytes = Field(None, description="Memory that a job gets with each GPU, unless it says.")
    memory_per_cpu: Megabytes = Field(None, description="Memory that comes with each CPU and cannot be asked for.")

    max_walltime: Seconds = Field(None, description="The longest time limit.")
    max_walltime_by_nodes: dict[Annotated[int, fields.AS_COUNT], Annotated[int, fields.AS_DURATION]] = Field(
        default_factory=dict, description="The longest time limit for jobs of up to this many nodes."
    )
    min_nodes: Count = Field(None, description="The fewest nodes.")
    max_nodes: Count = Field(None, description="The most nodes.")
    min_gpus: Amount = Field(None, description="The fewest GPUs in a job.")
    max_gpus: Amount = Field(None, description="The most GPUs in a job.")
    min_gpus_per_node: Amount = Field(None, description="The fewest GPUs on a node.")
    max_gpus_per_node: Amount = Field(None, description="The most GPUs on a node.")
    max_cpus: Count = Field(None, description="The most CPUs in a job.")
    max_cpus_per_node: Count = Field(None, description="The most CPUs on a node.")
    max_cpus_per_gpu: Count = Field(None, description="The most CPUs for each GPU.")
    max_memory: Megabytes = Field(None, description="The most memory in a job.")
    max_memory_per_node: Megabytes = Field(None, description="The most memory on a node.")
    max_memory_per_gpu: Megabytes = Field(None, description="The most memory for each GPU.")

    defaults: dict[str, Any] = Field(default_factory=dict, description="Values for any job key.")


class Queue(Rules):
    description: Line = Field(None, description="What the queue is for.")
    aliases: Names = Field((), description="Other names that jobs may use.")
    partition: Line = Field(None, description="The scheduler's name for it, where that is not the key.")
    qos: Line = Field(None, description="Slurm: the QOS that goes with it.")
    by_name_only: Flag = Field(False, description="Never choose it for a job that names no queue.")


class HeaderRules(Section):
    directives: Lines = Field((), description="Raw directives for every job.")
    omit: Names = Field((), description="Options to leave out of every header.")


class LsfSettings(HeaderRules):
    version: Annotated[tuple[int, ...], Parsed(_version, {"type": ["string", "number"]})] = Field(
        (10, 1, 0, 14), description="The version that lsid prints."
    )
    gpu_syntax: Annotated[GpuSyntax | None, choice(GpuSyntax)] = Field(
        None, description="LSB_GPU_NEW_SYNTAX: legacy (unset), basic (Y) or extended (extend). Default: by version."
    )
    gpu_scope: Annotated[GpuScope | None, choice(GpuScope)] = Field(
        None, description="What a bare GPU count is for. Default: write /host where the version allows."
    )
    memory_scope: Annotated[MemoryScope | None, choice(MemoryScope)] = Field(
        None, description="What rusage[mem] is for. Default: write /host where the version allows."
    )
    limit_scope: Annotated[MemoryScope | None, choice(MemoryScope)] = Field(
        None, description="What -M is for. Default: write no limit."
    )
    memory_unit: Annotated[MemoryUnit | None, choice(MemoryUnit)] = Field(None, description="LSF_UNIT_FOR_LIMITS.")
    memory_suffix: Flag = Field(True, description="Write a unit after amounts. If false, they are in memory_unit.")
    select_memory: Flag = Field(False, description="Repeat the amount in select[mem>=].")
    allocation: Annotated[Allocation, choice(Allocation)] = Field(
        "slots", description="slots (-n), or nodes (-nnodes, with jsrun)."
    )
    mpi_hosts: Flag = Field(True, description="Give mpirun the hosts. If false, its own LSF support finds them.")


class SlurmSettings(HeaderRules):
    gpu_request: Annotated[GpuRequest, choice(GpuRequest)] = Field(
        "gres", description="How GPUs are asked for. step: on srun, not in the header."
    )
    mpi_plugin: Line = Field(None, description="srun's --mpi value. Default: the one that suits the job's MPI.")


class Submit(Section):
    form: Annotated[SubmitForm, choice(SubmitForm)] = Field(
        "stdin", description="Whether the script goes to standard input or is named as a file."
    )
    command: Words = Field((), description="The command. Default: bsub or sbatch.")


class Site(Rules):
    """A profile, merged with its parents."""

    extends: Line = Field(None, description="The parent profile: a name, or a path relative to this file.")
    scheduler: Annotated[SchedulerName | None, choice(SchedulerName)] = Field(
        None, description="The scheduler. Usually inherited."
    )
    description: Line = Field(None, description="The site's name.")
    source: Line = Field(None, description="Where the facts in this file come from.")
    status: Line = Field(None, description="How far the profile has been tested.")

    mpi: Annotated[MpiName, choice(MpiName)] = Field("openmpi", description="What `launcher: mpi` means here.")
    programs: dict[Annotated[Program, choice(Program)], Annotated[str, fields.AS_LINE]] = Field(
        default_factory=dict, description="Other names for launchers and container runtimes."
    )
    setup: Shell = Field("", description="Shell that runs first in every job.")
    login_shell: Flag = Field(False, description="Run scripts in a login shell.")
    submit: Submit = Field(Submit.model_construct(), description="How scripts are submitted.")
    templates: Line = Field(None, description="A folder of templates, relative to this file.")
    max_array_index: Annotated[int, fields.AS_AMOUNT] = Field(1000, description="The highest array index.")
    lsf: LsfSettings = Field(LsfSettings.model_construct(), description="How LSF is set up.")
    slurm: SlurmSettings = Field(SlurmSettings.model_construct(), description="How Slurm is set up.")

    default_queue: Line = Field(None, description="The queue to try first.")
    queues: dict[str, Queue] = Field(default_factory=dict, description="The queues or partitions.")
    node_types: dict[str, NodeType] = Field(default_factory=dict, description="The kinds of node.")
    gpu_models: dict[str, GpuModel] = Field(default_factory=dict, description="The names that gpu.model may take.")

    def queue_named(self, name: str, qos: str | None = None) -> str | None:
        """The key of the queue with this name, alias or partition; with a QOS, of its variant for that QOS."""
        found = name if name in self.queues else None
        found = found or next((key for key, queue in self.queues.items() if name in queue.aliases), None)
        found = found or next((key for key, queue in self.queues.items() if name == queue.partition), None)
        if not found or not qos or self.queues[found].qos == qos:
            return found
        variants = (key for key in self.queues if self.partition_of(key) == self.partition_of(found))
        return next((key for key in variants if self.queues[key].qos == qos), found)

    def partition_of(self, queue: str) -> str:
        """The scheduler's name for a queue."""
        return self.queues[queue].partition or queue

    def open_queues(self) -> list[str]:
        """The queues for a job that names none, in the order that they are tried."""
        default = self.queue_named(self.default_queue) if self.default_queue else None
        others = [key for key, queue in self.queues.items() if not queue.by_name_only and key != default]
        return [default, *others] if default else others

    def rules_for(self, queue: str | None, gpu_model: str | None = None) -> Rules:
        """A queue's rules on top of the site's, with only those node types that may have the GPU model."""
        rules: Rules = self
        if queue is not None:
            own = self.queues[queue]
            inherited = (self.model_fields_set - own.model_fields_set) & _RULES
            update = {key: getattr(self, key) for key in inherited} | {"require": self.require + own.require}
            rules = own.model_copy(update=update)
        if not rules.node and not self.queues and self.node_types:
            rules = rules.model_copy(update={"node": tuple(self.node_types)})
        if gpu_model and len(rules.node) > 1:
            for model in (gpu_model, None):
                if matching := tuple(name for name in rules.node if self.node_types[name].gpu_model == model):
                    return rules.model_copy(update={"node": matching})
        return rules

    def node_for(self, rules: Rules) -> NodeType | None:
        """The node that a job will get. Where it may get one of several types, what can be said of them all."""
        nodes = [self.node_types[name] for name in rules.node or (() if self.queues else self.node_types)]
        nodes = [node for node in nodes if node.gpus != 0] or nodes
        if len(nodes) < 2:
            return nodes[0] if nodes else None
        common = {key: value for key, value in nodes[0] if all(getattr(node, key) == value for node in nodes)}
        if "cpus" not in common:
            common |= {"cpus": min(node.usable_cpus or 0 for node in nodes) or None, "reserved_cpus": ()}
        return NodeType.model_construct(**common)


_RULES = frozenset(Rules.model_fields) - {"defaults"}
