"""The job file."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from hpcgen.errors import BadValue
from hpcgen.spec import fields
from hpcgen.spec.arrays import Array, Sweep, parse_array, parse_sweep
from hpcgen.spec.fields import Amount, Count, Flag, Line, Lines, Megabytes, Names, Parsed, Seconds, Shell, Words
from hpcgen.spec.ids import JobId
from hpcgen.spec.modules import to_load
from hpcgen.spec.schedulers import BATCH_SYSTEMS
from hpcgen.spec.variables import variable_name

MPI_LAUNCHERS = ("openmpi", "mpich", "intelmpi", *(name for each in BATCH_SYSTEMS for name in sorted(each.launchers)))
_LAUNCHERS = ("none", "mpi", *MPI_LAUNCHERS, "torch", "torchrun", "deepspeed", "accelerate")

HOOKS = ("node_setup", "node_cleanup", "rank_setup")

GpuMode = Literal["shared", "exclusive_process"]
Mps = Literal["no", "yes", "per_socket", "per_gpu"]
Visible = Literal["own", "all"]
Bind = Literal["gpu", "scheduler", "none"]
MailEvent = Literal["begin", "end", "fail"]
Runtime = Literal["apptainer", "singularity", "pyxis", "docker", "podman"]
Signal = Literal["USR1", "USR2", "TERM", "INT", "HUP"]

_mail_event = fields.one_of(*get_args(MailEvent))
_signal = fields.one_of(*get_args(Signal))


def _mail_events(value: Any) -> tuple[str, ...]:
    words = [word.lower() for word in fields.several(fields.text, fields.split_commas)(value)]
    named = get_args(MailEvent) if "all" in words else [_mail_event(word.replace("start", "begin")) for word in words]
    return tuple(event for event in get_args(MailEvent) if event in named)


def _per_socket(value: Any) -> int | str:
    return "even" if fields.text(value).strip().lower() == "even" else fields.whole_number(1)(value)


def _command(value: Any) -> str | tuple[str, ...]:
    command = fields.several(fields.text)(value) if isinstance(value, list) else fields.text(value).rstrip("\n")
    if not (command and (command[0] if isinstance(command, tuple) else command).strip()):
        raise BadValue("the command is empty", "Write the program that each rank runs.")
    return command


def _job_id(value: Any) -> JobId:
    if (file := JobId(fields.line(value).strip())).is_file:
        return file
    if (job := JobId.parse(fields.text(value), *BATCH_SYSTEMS)).element:
        raise BadValue(f"`{value}` is one element of an array", f"Wait for all of it, with {job.job}.")
    return job


def _job_ids(value: Any) -> tuple[JobId, ...]:
    # As from `after=$(hpcgen submit ...)` that has failed.
    if isinstance(value, str) and not fields.split_commas(value):
        raise BadValue("there is no job id, so the job would not wait", "Give one, or leave the key out.")
    return fields.several(_job_id, fields.split_commas)(value)


def _optional_text(value: Any) -> str | None:
    return None if value is None else fields.text(value)


_Id = int | str
JobIds = Annotated[tuple[JobId, ...], Parsed(_job_ids, fields.SCALARS)]


class Gpu(fields.Section):
    mode: Annotated[GpuMode, fields.choice(GpuMode)] = Field("shared", description="The GPUs' compute mode.")
    mps: Annotated[
        Mps, Parsed(fields.one_of(*get_args(Mps), truth=("no", "yes")), {"enum": [True, False, *get_args(Mps)]})
    ] = Field("no", description="Run under the CUDA Multi-Process Service.")
    dedicated: Flag = Field(True, description="Keep other jobs off these GPUs.")
    per_socket: Annotated[
        int | Literal["even"] | None, Parsed(_per_socket, {"anyOf": [{"type": "integer"}, {"const": "even"}]})
    ] = Field(None, description="GPUs on each socket, or `even`.")
    nvlink: Flag = Field(False, description="Ask for GPUs that are linked to each other.")
    model: Line = Field(None, description="The GPU model, or the site's alias for it.")
    memory: Megabytes = Field(None, description="Memory on each GPU.")
    mig: Line = Field(None, description="MIG slices, as GI or GI/CI.")
    visible: Annotated[Visible | None, fields.choice(Visible)] = Field(
        None, description="own: a rank sees only its GPU. all: it sees the job's GPUs on its node."
    )
    include: Names = Field((), description="Local runs: use exactly these GPUs.")
    exclude: Names = Field((), description="Local runs: use all GPUs but these.")


class Mail(fields.Section):
    to: Line = Field(None, description="The address. Default: the scheduler's choice.")
    when: Annotated[tuple[MailEvent, ...], Parsed(_mail_events, fields.STRINGS)] = Field(
        ("end", "fail"), description="Any of begin, end and fail."
    )


class Timeouts(fields.Section):
    process_group: Seconds = Field(None, description="How long a collective may stall.")
    heartbeat: Seconds = Field(None, description="How long NCCL's watchdog may be stuck.")
    rendezvous: Seconds = Field(None, description="How long to wait for every node to join.")
    patch_torch: Flag = Field(False, description="Make stock PyTorch honour process_group.")


class Container(fields.Section):
    runtime: Annotated[Runtime, fields.choice(Runtime)] = Field("apptainer", description="The container runtime.")
    image: Line = Field(None, description="The image's path or name.")
    mounts: Lines = Field((), description="Folders to mount, each as PATH, HOST:INSIDE or HOST:INSIDE:ro.")
    args: Words = Field((), description="More options for the runtime.")
    setup: Shell = Field("", description="Shell that runs inside the container before the program.")


class After(fields.Section):
    ok: JobIds = Field((), description="Start when these jobs have succeeded.")
    failed: JobIds = Field((), description="Start when these jobs have failed.")
    any: JobIds = Field((), description="Start when these jobs have ended.")
    each: JobIds = Field((), description="Start each element when that of these arrays with its index has succeeded.")

    @property
    def jobs(self) -> tuple[JobId, ...]:
        return (*self.ok, *self.failed, *self.any, *self.each)


class Checkpoint(fields.Section):
    signal: Annotated[
        Signal, Parsed(lambda value: _signal(fields.text(value).upper().removeprefix("SIG")), {"type": "string"})
    ] = Field("USR1", description="The signal on which the program saves and exits: USR1, USR2, TERM, INT or HUP.")
    run: Shell = Field("", description="Shell that runs on the first node at the warning, in place of a signal.")
    before: Annotated[int, fields.AS_DURATION] = Field(300, description="How long before the time limit. Default: 5m.")
    requeue: Annotated[int, fields.AS_AMOUNT] = Field(0, description="How many times the job may requeue itself.")


class Farm(fields.Section):
    gpus: Count = Field(None, description="GPUs for each member, with the cores next to them. Default: 1.")
    cpus: Count = Field(None, description="CPUs for each member, in a job without GPUs. Default: 1.")
    retries: Annotated[int, fields.AS_AMOUNT] = Field(0, description="Further tries for a member that fails.")


def _farm(value: Any) -> Any:
    if value is None or isinstance(value, dict):
        return value
    try:
        return {} if fields.flag(value) else None
    except BadValue as problem:
        raise BadValue(str(problem), "Write `farm: true`, or a mapping like `{gpus: 2}`.") from None


def _each_layers_shell(value: Any) -> tuple[str, ...]:
    """Layers are merged to a list of lists."""
    is_layered = isinstance(value, list) and all(isinstance(part, list) for part in value)
    return tuple(filter(str.strip, map(fields.shell_lines, value if is_layered else [value])))


class JobKeys(fields.Section):
    """The keys that may stand at the top of a job file, in a scheduler's section and in a profile's defaults."""

    name: Line = Field(None, description="The job's name. Default: the file's stem.")
    queue: Line = Field(None, description="The queue, or the site's alias for it.")
    account: Line = Field(None, description="The project to charge.")
    qos: Line = Field(None, description="The quality of service.")
    constraint: Line = Field(None, description="Features that the nodes must have.")
    reservation: Line = Field(None, description="A reservation to run in.")
    walltime: Seconds = Field(None, description="The time limit, like 90m, 2h30m or 02:30:00.")

    nodes: Annotated[int, fields.AS_COUNT] = Field(1, description="How many nodes.")
    gpus_per_node: Amount = Field(None, description="GPUs on each node.")
    gpus: Amount = Field(None, description="GPUs in all, on as few nodes as will do unless `nodes` is given.")
    tasks_per_node: Count = Field(None, description="Ranks or workers on each node. Default: one per GPU.")
    tasks: Count = Field(None, description="Ranks in all; they must divide evenly over the nodes.")
    cpus_per_task: Count = Field(None, description="CPUs for each rank, as the scheduler counts them.")
    cpus_per_node: Count = Field(None, description="CPUs on each node.")
    memory: fields.ScopedMemory = Field(None, description="Memory per node, task, CPU or GPU.")
    exclusive: Flag = Field(False, description="Take whole nodes.")
    gpu: Gpu = Field(Gpu.model_construct(), description="How the GPUs are chosen and shown to the ranks.")

    init: Shell = Field("", description="Shell that runs before the modules are loaded.")
    modules: Annotated[tuple[str, ...], Parsed(to_load, fields.SCALARS)] = Field(
        (), description="Environment modules to load. Another version replaces the site's, and -NAME drops it."
    )
    conda: Line = Field(None, description="A conda environment to activate.")
    venv: Line = Field(None, description="A virtual environment to activate.")
    env: dict[
        Annotated[str, Parsed(variable_name, {"type": "string"})],
        Annotated[str | None, Parsed(_optional_text, {"type": ["string", "number", "boolean", "null"]})],
    ] = Field(
        default_factory=dict,
        description="Variables. $NAME, ${NAME:-default} and a leading ~/ expand when the job runs.",
    )
    workdir: Line = Field(None, description="The folder to run in. Default: where the job was submitted.")
    setup: Shell = Field("", description="Shell that runs once, before the job.")
    command: Annotated[str | tuple[str, ...] | None, Parsed(_command, fields.SCALARS)] = Field(
        None, description="What each rank runs: shell, or a list of arguments."
    )
    script: Shell = Field("", description="Shell that runs once, in which `launch PROGRAM` starts the ranks.")
    cleanup: Shell = Field("", description="Shell that runs last, however the job ends, if setup has finished.")
    node_setup: Shell = Field("", description="Shell that runs once on each node, after setup and before any rank.")
    node_cleanup: Annotated[tuple[str, ...], Parsed(_each_layers_shell, fields.SCALARS)] = Field(
        (), description="Shell that runs once on each node before cleanup, however the job ends."
    )
    rank_setup: Shell = Field("", description="Shell that runs in each rank, just before the program.")
    shell: Line = Field(None, description="The shell, like `/bin/bash -l`.")
    strict: Flag = Field(True, description="Stop at the first command that fails.")

    launcher: Annotated[str, fields.choice(_LAUNCHERS)] = Field("none", description="What starts the ranks.")
    launcher_args: Words = Field((), description="More options for the launcher.")
    bind: Annotated[
        Bind | None, Parsed(fields.one_of(*get_args(Bind), truth=("none", "gpu")), {"enum": [*get_args(Bind)]})
    ] = Field(None, description="Who binds ranks to cores. Default for several ranks: gpu.")
    master_port: Annotated[int | None, Parsed(fields.whole_number(1024, 65535), {"type": "integer"})] = Field(
        None, description="PyTorch's rendezvous port. Default: a free one."
    )
    timeouts: Timeouts = Field(Timeouts.model_construct(), description="PyTorch's three timeouts.")
    container: Container = Field(Container.model_construct(), description="Run the program in a container.")

    output: Line = Field(None, description="The log. It takes %j %J %A %a %I, %u and %x.")
    error: Line = Field(None, description="A separate log for standard error.")
    rank_logs: Flag = Field(False, description="Give each rank a log of its own.")
    monitor: Flag = Field(False, description="End the log with each GPU's mean use and peak memory.")
    snapshot: Flag = Field(False, description="Have `submit` copy the git checkout, and run the job in the copy.")
    mail: Mail | None = Field(None, description="Mail about the job.")

    array: Annotated[Array | None, Parsed(parse_array, fields.SCALARS)] = Field(
        None, description="Array indices, like 0-99, 1,4,7, 0-20:5 or 0-99%4."
    )
    sweep: Annotated[Sweep | None, Parsed(parse_sweep, {"type": ["object", "array"]})] = Field(
        None, description="Variables and their values; each combination is one array element."
    )
    pack: Annotated[int, fields.AS_COUNT] = Field(1, description="Combinations that each element runs in turn.")
    farm: Annotated[Farm | None, BeforeValidator(_farm, Farm | bool | None)] = Field(
        None, description="Run the sweep or array in one job, dealing its members to GPUs or CPUs as they fall free."
    )
    after: Annotated[
        After,
        BeforeValidator(lambda value: value if isinstance(value, dict) else {"ok": value}, After | _Id | list[_Id]),
    ] = Field(After.model_construct(), description="Jobs to wait for: ids, or files of the same `submit`.")
    checkpoint: Checkpoint | None = Field(None, description="Warn the program before the time limit, and requeue.")


class Job(JobKeys):
    """A job as one scheduler sees it, with that scheduler's section applied."""

    directives: Lines = Field((), description="Raw directives. Each replaces the generated one with the same option.")
    omit: Names = Field((), description="Options to leave out of the header.")

    @property
    def swept(self) -> list[str]:
        """The variables that its sweep sets."""
        return [axis.name for axis in self.sweep.axes] if self.sweep else []

    @property
    def hooks(self) -> dict[str, str]:
        """The text of each hook that it has."""
        texts = (self.node_setup, "\n".join(self.node_cleanup), self.rank_setup)
        return {key: text for key, text in zip(HOOKS, texts, strict=True) if text.strip()}

    @property
    def has_node_hooks(self) -> bool:
        return bool(self.node_cleanup or self.node_setup.strip())
