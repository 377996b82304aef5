"""The site profile."""

import functools
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, create_model

from hpcgen.errors import BadValue, did_you_mean
from hpcgen.spec import fields
from hpcgen.spec.descriptor import HeaderRules
from hpcgen.spec.fields import (
    Amount,
    Count,
    Flag,
    Line,
    Lines,
    Megabytes,
    Names,
    Parsed,
    Prose,
    Seconds,
    Section,
    Shell,
    Words,
)
from hpcgen.spec.job import MPI_LAUNCHERS, GpuMode, Job, JobKeys
from hpcgen.spec.schedulers import BATCH_SYSTEMS, DESCRIPTORS
from hpcgen.spec.validation import keys_at

Vendor = Literal["nvidia", "amd", "intel"]
SubmitForm = Literal["stdin", "file"]

GPU_VARIABLES = {"nvidia": "CUDA_VISIBLE_DEVICES", "amd": "ROCR_VISIBLE_DEVICES", "intel": "ZE_AFFINITY_MASK"}

_WITH_OPTIONS = (*MPI_LAUNCHERS, "torchrun", "deepspeed", "accelerate")
_PROGRAMS = (*_WITH_OPTIONS, "apptainer", "singularity", "docker", "podman")
_NO_SETTINGS = HeaderRules.model_construct()
_GPU_MODEL_KEYS: dict[str, Any] = {
    key: (Line, Field(None, description=f"{each.title}: {meaning}."))
    for each in BATCH_SYSTEMS
    for key, meaning in each.gpu_model_keys.items()
}
_SECTIONS: dict[str, Any] = {
    each.name: (each.settings, Field(each.settings.model_construct(), description=f"How {each.title} is set up."))
    for each in BATCH_SYSTEMS
}

if TYPE_CHECKING:  # which cannot know the keys that the schedulers bring

    class GpuModel(Section):
        def __getattr__(self, key: str) -> str | None: ...

    class _Sections(Section):
        def __getattr__(self, scheduler: str) -> Any: ...

else:
    GpuModel = create_model("GpuModel", __base__=Section, **_GPU_MODEL_KEYS)
    GpuModel.__doc__ = "How the site asks for a GPU model. With no key, the queue alone decides."
    _Sections = create_model("_Sections", __base__=Section, **_SECTIONS)


def _job_key(value: Any) -> str:
    parts = fields.line(value).split(".")
    for depth, part in enumerate(parts):
        if part not in (known := keys_at(JobKeys, parts[:depth])):
            raise BadValue(f"`{value}` is not a job key", did_you_mean(part, known))
    return str(value)


def _nics(value: Any) -> str:
    names = fields.several(fields.line, fields.split_commas)(value)
    if not names or not all(re.fullmatch(r"\w[\w.:-]*", name, re.ASCII) for name in names):
        raise BadValue(f"`{value}` is not a network device", "Write it like `mlx5_0`, or `cxi0,cxi1` for several.")
    return ",".join(names)


class NodeType(Section):
    cpus: Count = Field(None, description="CPUs, as the scheduler counts them, reserved ones included.")
    threads_per_core: Annotated[int, fields.AS_COUNT] = Field(1, description="How many of those CPUs make a core.")
    reserved_cpus: Annotated[tuple[int, ...], fields.AS_CPU_LIST] = Field((), description="CPUs that jobs never get.")
    memory: Megabytes = Field(None, description="The memory that a job may ask for.")
    gpus: Amount = Field(None, description="GPUs.")
    gpu_vendor: Annotated[Vendor, fields.choice(Vendor)] = Field("nvidia", description="The GPUs' maker.")
    gpu_tiles: Annotated[int, fields.AS_COUNT] = Field(1, description="The tiles of each Intel GPU.")
    gpu_model: Line = Field(None, description="The name that jobs give in gpu.model.")
    gpus_by_model: dict[str, Annotated[int, fields.AS_COUNT]] | None = Field(
        None, description="In place of gpu_model: how many GPUs there are of each. No other model is here."
    )
    gpu_memory: Megabytes = Field(None, description="The memory of each GPU, which gpu.memory may not exceed.")
    gpu_cpus: Annotated[
        tuple[tuple[int, ...], ...], Parsed(fields.several(fields.AS_CPU_LIST.parse), {"type": "array"})
    ] = Field((), description="The CPUs next to each GPU, for nodes that cannot say.")
    gpu_nics: Annotated[tuple[str, ...], Parsed(fields.several(_nics), {"type": "array"})] = Field(
        (), description="The network device next to each GPU, or several joined by commas."
    )

    @property
    def usable_cpus(self) -> int | None:
        return self.cpus and self.cpus - sum(cpu < self.cpus for cpu in self.reserved_cpus)

    @property
    def models(self) -> set[str] | None:
        """The GPU models that a job can ask for here; None if the profile does not say."""
        if self.gpu_model:
            return {self.gpu_model}
        if self.gpus_by_model is not None:
            return set(self.gpus_by_model)
        return set() if self.gpus == 0 else None

    def for_model(self, model: str | None) -> "NodeType":
        """The node as a job sees it that asks for one of its several models."""
        if model and self.gpus_by_model and model in self.gpus_by_model:
            return self.model_copy(update={"gpus": self.gpus_by_model[model]})
        return self


class Rules(Section):
    """What a site asks of every job, or a queue of its own. A queue's value replaces the site's."""

    node: Names = Field((), description="The node type, or a list of them.")
    whole_node: Flag = Field(False, description="Jobs always get whole nodes.")
    require: Annotated[tuple[str, ...], Parsed(fields.several(_job_key, fields.split_commas), fields.STRINGS)] = Field(
        (), description="Job keys that must be given. A queue adds to the site's."
    )
    gpu_modes: Annotated[
        tuple[GpuMode, ...], Parsed(fields.several(fields.choice(GpuMode).parse, fields.split_commas), fields.STRINGS)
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
    min_cpus: Count = Field(None, description="The fewest CPUs in a job.")
    max_cpus: Count = Field(None, description="The most CPUs in a job.")
    max_cpus_per_node: Count = Field(None, description="The most CPUs on a node.")
    max_cpus_per_gpu: Count = Field(None, description="The most CPUs for each GPU.")
    max_memory: Megabytes = Field(None, description="The most memory in a job.")
    max_memory_per_node: Megabytes = Field(None, description="The most memory on a node.")
    max_memory_per_gpu: Megabytes = Field(None, description="The most memory for each GPU.")

    notice: Prose = Field(None, description="A line that users get as a note. A queue's comes beside the site's.")
    defaults: dict[str, Any] = Field(default_factory=dict, description="Values for any job key.")


class Queue(Rules):
    description: Line = Field(None, description="What the queue is for.")
    aliases: Names = Field((), description="Other names that jobs may use.")
    partition: Line = Field(None, description="The scheduler's name for it, where that is not the key.")
    qos: Line = Field(None, description="The QOS that goes with it.")
    by_name_only: Flag = Field(False, description="Never choose it for a job that names no queue.")


class Submit(Section):
    form: Annotated[SubmitForm, fields.choice(SubmitForm)] = Field(
        "stdin", description="Whether the script goes to standard input or is named as a file."
    )
    command: Words = Field(
        (), description=f"The command. Default: {' or '.join(each.submitter for each in BATCH_SYSTEMS)}."
    )


class Site(_Sections, Rules):
    """A profile, merged with its parents."""

    extends: Lines = Field((), description="The parent, or several in order: names, or paths relative to this file.")
    scheduler: Annotated[str | None, fields.choice(DESCRIPTORS)] = Field(
        None, description="The scheduler. Usually inherited."
    )
    description: Line = Field(None, description="The site's name.")
    source: Line = Field(None, description="Where the facts in this file come from.")
    status: Line = Field(None, description="How far the profile has been tested.")

    mpi: Annotated[str, fields.choice(MPI_LAUNCHERS)] = Field("openmpi", description="What `launcher: mpi` means here.")
    programs: dict[Annotated[str, fields.choice(_PROGRAMS)], Annotated[str, fields.AS_LINE]] = Field(
        default_factory=dict, description="Other names for launchers and container runtimes."
    )
    launcher_options: dict[Annotated[str, fields.choice(_WITH_OPTIONS)], fields.Words] = Field(
        default_factory=dict, description="Options for a launcher, ahead of any job's launcher_args."
    )
    setup: Shell = Field("", description="Shell that runs first in every job.")
    login_shell: Flag = Field(False, description="Run scripts in a login shell.")
    submit: Submit = Field(Submit.model_construct(), description="How scripts are submitted.")
    templates: Line = Field(None, description="A folder of templates, relative to this file.")
    max_array_index: Annotated[int, fields.AS_AMOUNT] = Field(1000, description="The highest array index.")

    default_queue: Line = Field(None, description="The queue to try first.")
    queues: dict[str, Queue] = Field(default_factory=dict, description="The queues or partitions.")
    node_types: dict[str, NodeType] = Field(default_factory=dict, description="The kinds of node.")
    gpu_models: dict[str, GpuModel] = Field(default_factory=dict, description="The names that gpu.model may take.")

    @functools.cached_property
    def settings(self) -> Any:
        """The section for the site's own scheduler, of the type that its descriptor names."""
        return vars(self).get(self.scheduler or "", _NO_SETTINGS)

    @functools.cached_property
    def _queue_keys(self) -> dict[str | tuple[str, str | None], str]:
        """By name, alias, partition, and partition with QOS. An earlier kind or queue comes first."""
        queues = self.queues.items()
        names = [
            *((key, key) for key in self.queues),
            *((alias, key) for key, queue in queues for alias in queue.aliases),
            *((self.partition_of(key), key) for key in self.queues),
        ]
        variants = [((self.partition_of(key), queue.qos), key) for key, queue in queues]
        return dict(reversed([*names, *variants]))

    def queue_named(self, name: str, qos: str | None = None) -> str | None:
        """The key of the queue with this name, alias or partition; with a QOS, of its variant for that QOS."""
        found = self._queue_keys.get(name)
        if not found or not qos or self.queues[found].qos == qos:
            return found
        return self._queue_keys.get((self.partition_of(found), qos), found)

    @functools.cached_property
    def known_gpu_models(self) -> set[str]:
        return {*self.gpu_models, *(model for kind in self.node_types.values() for model in kind.models or ())}

    def gpu_model_named(self, name: str) -> str:
        """The profile's name for a GPU model, which a job may also name as the scheduler does."""
        if name in self.known_gpu_models:
            return name
        owners = [key for key, model in self.gpu_models.items() if name in vars(model).values()]
        return owners[0] if len(owners) == 1 else name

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
            models = {name: self.node_types[name].models for name in rules.node}
            sure = tuple(name for name, here in models.items() if here and gpu_model in here)
            if matching := sure or tuple(name for name, here in models.items() if here is None):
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


_RULES = frozenset(Rules.model_fields) - {"defaults", "notice"}
PROFILE_KEYS = frozenset(Site.model_fields.keys() - Job.model_fields.keys() - DESCRIPTORS.keys())
"""Those that tell a profile from a job."""
