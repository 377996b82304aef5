"""GPUs that srun hides from a task which expects to see the whole node's."""

import re
from collections.abc import Sequence

from hpcgen.errors import counted
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.launches import LOCAL_RANKS, Launch
from hpcgen.scripts.lint.calls import Call
from hpcgen.scripts.lint.counts import CHORES, ranks_per_node
from hpcgen.scripts.lint.starters import Starter, find_starter
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import Command

_BIND_VARIABLE = re.compile("SLURM_GPU_BIND")
_PER_TASK = ("--gpus-per-task", "--ntasks-per-gpu")
# Signs that the program opens the device whose number is its local rank, as PyTorch's recipes, Lightning and JAX do.
_IN_ARGUMENTS = re.compile(
    r"(?i) --?(?:use[-_]|enable[-_])?(?:distributed|ddp|fsdp|multi[-_]?gpu|local[-_]rank|dist[-_](?:url|backend))\b"
    r"(?![= ](?:false|no|0)\b)|(?:strategy|accelerator|backend|trainer)[= ](?:ddp|fsdp|deepspeed|nccl)"
    r"|(?:[ .-]devices|trainer\.gpus)[= ](?:[2-9]|\$)|\bdistributed=true"
    rf"|(?<!visible_)(?:device|gpu)\S{{0,20}}[= ](?:cuda:)?\\?\$\{{?(?:{LOCAL_RANKS})"
)
# MASTER_ADDR is no such sign: most scripts that set it beside --gpus-per-task have a program that opens device 0.
_IN_SCRIPT = re.compile(rf"\bLOCAL_RANK=\W{{0,4}}(?:{LOCAL_RANKS})")
_OPENS_THE_FIRST = re.compile(r"\b(?:LOCAL_RANK|SLURM_LOCALID|JAX_LOCAL_DEVICE_IDS)=[\"']?0\b|--local[-_]rank[= ]0\b")


def _binding(script: Script, launch: Launch, command: Command) -> str | None:
    """srun's own option wins over its variable, and both over the header."""
    if (binding := launch.option("--gpu-bind", "--tres-bind")) is not None or not script.mentions(_BIND_VARIABLE):
        return binding
    for earlier in (one for one in script.commands if one.start <= command.start):
        value = dict(earlier.assignments()).get(_BIND_VARIABLE.pattern)
        if value and (earlier is command or earlier.program in ("", "export", "setenv")):
            binding = script.constants.text(value.text)
        elif earlier.program == "unset" and any(_BIND_VARIABLE.fullmatch(word.text) for word in earlier.words):
            binding = None
    return binding


def binds_gpus(script: Script, reading: Reading, launch: Launch, command: Command) -> bool:
    """Whether each task sees only some of the node's GPUs. `command` is the launch's place in the script."""
    if binding := _binding(script, launch, command):
        return "none" not in binding
    per_task = launch.option(*_PER_TASK) not in (None, "0") or "gpu" in (launch.option("--tres-per-task") or "")
    return reading.binds_gpus or per_task


def check_hidden_gpus(script: Script, reading: Reading, calls: Sequence[Call]) -> None:
    for call in calls:
        launch = call.launch
        if not launch or launch.launcher != "srun" or not binds_gpus(script, reading, launch, call.command):
            continue
        if starter := find_starter(call):
            _check_workers(script, reading, starter, launch)
        else:
            _check_tasks(script, reading, call, launch)


def _gpus_per_task(script: Script, launch: Launch, command: Command) -> int | None:
    def value(option: str) -> str:
        stated = script.header.get(option)
        return launch.option(option) or (stated.text if stated else "")

    if binding := _binding(script, launch, command) or value("--gpu-bind") or value("--tres-bind"):
        if re.search("single:|map_gpu:", binding):
            return 1
        return script.constants.number(binding.partition("per_task:")[2])
    return script.constants.number(value("--gpus-per-task").rpartition(":")[2])


def _check_workers(script: Script, reading: Reading, starter: Starter, launch: Launch) -> None:
    workers = script.constants.number(starter.option("nproc(?:_per_node)?|num_gpus"))
    visible = _gpus_per_task(script, launch, starter.call.command)
    if not workers or not visible or workers <= visible:
        return
    # More workers than the node has GPUs are `nproc`.
    if workers * (ranks_per_node(script, reading, launch) or 1) <= (reading.gpus_per_node or workers):
        message = f"{starter.name} starts {workers} workers in a task to which srun shows {counted(visible, 'GPU')}"
        remedy = "Give that task all of the node's GPUs."
        script.findings.error("hidden-gpus", starter.call.line, f"{message}, so some fail", remedy)


def _check_tasks(script: Script, reading: Reading, call: Call, launch: Launch) -> None:
    ranks, visible = ranks_per_node(script, reading, launch), _gpus_per_task(script, launch, call.command)
    if ranks is None and launch.total is None and (reading.tasks or 1) > 1:
        ranks = reading.tasks  # Slurm packs them onto few nodes
    if not ranks or ranks <= (visible or 1) or script.mentions(_OPENS_THE_FIRST):
        return
    program = " ".join(word.text for word in launch.program)
    if program.partition(" ")[0] in CHORES:
        return
    if _IN_ARGUMENTS.search(program) or script.mentions(_IN_SCRIPT):
        message = "srun shows each task only its own GPUs, so a program that opens device LOCAL_RANK fails"
        remedy = "Use --gpus-per-node with no --gpu-bind, or add --gpu-bind=none; or have each task open device 0."
        script.findings.note("hidden-gpus", call.line, message, remedy)
