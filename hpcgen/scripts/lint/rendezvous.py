"""Nodes that get no work, and nodes that wait for each other in vain."""

import re
from collections.abc import Sequence

from hpcgen.errors import counted
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, RANK_VARIABLE
from hpcgen.scripts.lint.calls import Call
from hpcgen.scripts.lint.counts import CHORES, ranks_in_all
from hpcgen.scripts.lint.starters import Starter, find_starter
from hpcgen.scripts.source import Script

_REMOTE_SHELLS = r"ssh|pdsh|clush|lsrun|lsgrun|pbs_tmrsh|parallel"
# Another file may hold the launch, unless it only activates an environment.
_MAY_REACH_NODES = re.compile(
    rf"\b(?:{_REMOTE_SHELLS}|deepspeed|ray|dask)\b|hostfile|NODELIST|NODEFILE|_HOSTS"
    r"|\bsource\b(?![^\n;&|]{0,200}[ /](?:activate|conda\.sh)\b)|(?<!/conda)\.sh\b"
)
_MONITORS = ("nvidia-smi", "rocm-smi", "dcgmi", "dstat", "vmstat", "iostat", "mpstat", "sar", "top")
_REMOTE_SHELL = re.compile(rf"(?:^|[\s/])(?:{_REMOTE_SHELLS}) ")
# Anything else in front of torchrun may be a site's own launcher.
_STAYS_HERE = re.compile(
    r"(?:\S*/)?(?:$|(?:python[\d.]*|exec|eval|env|time|timeout|nohup|nice|stdbuf|numactl|bash|sh|nsys|uv|poetry|pixi"
    r"|conda|mamba|micromamba|singularity|apptainer|shifter|docker|podman|enroot) )|\S+ (?:-u )?-m $"
)
_SELF = re.compile(r"\$\{?(?:0|BASH_SOURCE)")
_LOOPBACK = re.compile(r"""["']?(?:localhost|127\.0\.0\.1)\b""")
_OPTIONS_BY_VARIABLE = re.compile(r"\bPET_(?:NODE_RANK|RDZV_BACKEND)")
_NODES_BY_VARIABLE = re.compile(r"\bPET_NNODES")
_NODES = "nnodes?|num_machines|num_nodes"
_MEETING_POINT = "rdzv_endpoint|master_addr|main_process_ip"
_NODE_RANK = "node_rank|machine_rank"


def check_nodes_meet(script: Script, reading: Reading, calls: Sequence[Call]) -> None:
    starters = list(filter(None, map(find_starter, calls)))
    alone = [] if _may_start_others(calls, starters) else list(filter(_runs_once, starters))
    for starter in alone:
        _check_alone(script, reading, starter)
    if not alone and not script.use.launches and not script.mentions(_MAY_REACH_NODES):
        _note_idle_nodes(script, reading)
    # In the background, each launch may be for one of the nodes.
    if not any(one.call.command.in_background and (one.call.command.nested or starters[1:]) for one in starters):
        for starter in starters:
            _check_copies(script, reading, starter)
    if not starters:
        _check_master(script, reading, calls)


def _may_start_others(calls: Sequence[Call], starters: Sequence[Starter]) -> bool:
    """Whether the other nodes may get their share elsewhere in the script."""
    remote = [call for call in calls if (call.launch or _REMOTE_SHELL.search(call.text)) and not _only_watches(call)]
    if any(call.command.in_background or _SELF.search(call.text) or call.text.endswith("&") for call in remote):
        return True
    # A launcher may call a function.
    if remote and any(one.call.command.in_function for one in starters):
        return True
    return any(NAMES_A_LAUNCHER.search(one.before) or _REMOTE_SHELL.search(one.before) for one in starters)


def _only_watches(call: Call) -> bool:
    return bool(call.launch and call.launch.program and call.launch.program[0].name in (*_MONITORS, *CHORES))


def _runs_once(starter: Starter) -> bool:
    # DeepSpeed goes to the hosts of a file by itself, also for accelerate.
    reaches_hosts = starter.option("(?:deepspeed_)?hostfile") is not None or " -H " in starter.options
    if reaches_hosts and starter.option("no_ssh") is None:
        return False
    return bool(_STAYS_HERE.match(starter.before)) and not starter.call.command.substituted


def _check_alone(script: Script, reading: Reading, starter: Starter) -> None:
    stated, nodes = starter.option(_NODES), reading.nodes or 0
    awaited = _fewest(stated)
    if awaited == 1 or not stated:
        if not any(launch.program[0].text not in CHORES for launch in script.launches if launch.program):
            _note_idle_nodes(script, reading)
    elif awaited or nodes > 1:
        message = f"{starter.name} is told of {awaited or nodes} nodes, but is started only on the first, so it "
        remedy = "Start it once on each node with a launcher, or use `launcher: torchrun` in a job file."
        if starter.name == "deepspeed" and starter.option("no_ssh") is None:
            message, remedy = f"{message}fails", "Give it a --hostfile, or use `launcher: deepspeed` in a job file."
        else:
            message += "waits for the others in vain"
        # The others may be jobs of their own.
        script.findings.error("rendezvous", starter.call.line, message, remedy, mild=nodes == 1)


def _note_idle_nodes(script: Script, reading: Reading) -> None:
    if (reading.nodes or 1) > 1:
        message = f"the script runs on the first of its {reading.nodes} nodes, and starts nothing on the others"
        remedy = "Ask for one node, or start the program with a launcher."
        script.findings.note("idle-nodes", reading.line_of("nodes"), message, remedy)


def _fewest(nodes: str | None) -> int | None:
    """An elastic job has a range."""
    return int(found[1]) if (found := re.fullmatch(r"([0-9]{1,9})(?::\S+)?", nodes or "")) else None


def _check_copies(script: Script, reading: Reading, starter: Starter) -> None:
    if not starter.call.launch or starter.call.launch.launcher not in starter.before:
        return
    stated, copies = starter.option(_NODES), ranks_in_all(script, reading, starter.call.launch)
    awaited = _fewest(stated)
    if awaited and copies and (copies < awaited or (1 < awaited < copies and ":" not in (stated or ""))):
        message = (
            f"{starter.name} is told of {awaited} nodes and started {counted(copies, 'time')}, so some wait in vain"
        )
        # The command line may ask for the nodes.
        mild = (reading.nodes or 1) == 1 and not script.header.get(*script.options.nodes, *script.options.tasks)
        remedy = "Start it once on each node, and give it their number."
        script.findings.error("rendezvous", starter.call.line, message, remedy, mild=mild)
    elif stated and awaited != 1 and (reading.nodes or 1) > 1:
        if copies == 1 and "NODES" in stated:
            _check_alone(script, reading, starter)
        elif copies != 1:
            _check_meeting(script, starter)
    elif stated is None and (copies or 1) > 1 and (reading.nodes or 1) > 1:
        _note_separate_runs(script, starter)


def _note_separate_runs(script: Script, starter: Starter) -> None:
    if not starter.name.startswith("torch") or not starter.has_all_options or script.mentions(_NODES_BY_VARIABLE):
        return
    # Copies that are told their rank are meant to differ.
    if starter.option("standalone") is not None and not RANK_VARIABLE.search(starter.call.text):
        message = f"with --standalone, each node's {starter.name} is a run of its own"
    elif starter.option("rdzv_backend") == "c10d":
        message = f"with no --nnodes, {starter.name} makes a run of one node, which the others cannot join"
    else:
        return
    remedy = "For one run, give --nnodes and an --rdzv_endpoint on the first host, with no --standalone."
    script.findings.note("rendezvous", starter.call.line, message, remedy)


def _check_meeting(script: Script, starter: Starter) -> None:
    name, line, findings = starter.name, starter.call.line, script.findings
    if _LOOPBACK.match(address := starter.option(_MEETING_POINT) or ""):
        message = f"each node looks for the others at {address}, which is itself"
        findings.error("rendezvous", line, message, "Name the job's first host.")
    # Only the static rendezvous, which is the default, takes the nodes' numbers from the user.
    if starter.option("rdzv_backend") in (None, "static") and not script.mentions(_OPTIONS_BY_VARIABLE):
        rank = starter.option(_NODE_RANK)
        if (rank or "").isdigit() or (rank is None and name.startswith("torch") and starter.has_all_options):
            message = f"{name} gets the node rank {rank or 0} on every node, so they never meet"
            remedy = "Let each node expand its own rank, or use `--rdzv_backend c10d`, which needs none."
            findings.error("rendezvous", line, message, remedy)


def _check_master(script: Script, reading: Reading, calls: Sequence[Call]) -> None:
    settings = [value for one in script.commands for name, value in one.assignments() if name == "MASTER_ADDR"]
    spans_nodes = (reading.nodes or 1) > 1 and any(call.launch for call in calls)
    if spans_nodes and settings and all(_LOOPBACK.match(value.text) for value in settings):
        message = "with this MASTER_ADDR each node looks for the others on itself, unless the program sets another"
        line = script.body.line_at(settings[-1].start)
        script.findings.note("rendezvous", line, message, "Name the job's first host.")
