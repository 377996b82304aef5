"""Faults in how a script starts its ranks and gives them GPUs."""

import re

from hpcgen.errors import counted
from hpcgen.resolve.shell_text import JOB_ID
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.launches import LOCAL_RANKS, RANK_VARIABLE, STARTS_WORKERS, Launch
from hpcgen.scripts.lint.binding import binds_gpus
from hpcgen.scripts.lint.counts import CHORES, ranks_per_node
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import Word

_GPU_LIST = r"(?:CUDA|ROCR|HIP)_VISIBLE_DEVICES"
_FOR_CONTAINER = r"(?:SINGULARITY|APPTAINER)ENV_"
_SETS_GPUS = re.compile(
    rf"(?:(?<![\w${{])(?:{_FOR_CONTAINER})?({_GPU_LIST})=|setenv[ \t]+({_GPU_LIST})[ \t]+)(?=([^\n;&|]{{0,200}}))"
)
_FIXED = re.compile(r"""\\?["']?([0-9]+(?:, ?[0-9]+)*|\$\(seq [^)]*\)+)\\?["']?(?:\s|,[A-Za-z]|$)""")
_FROM_VARIABLE = re.compile(r"""\\?["']?\\?\$\{?(\w+)\}?\\?["']?(?:\s|$)""")
_NUMBER_LOOP = re.compile(r"\bfor (\w+) in (?:[0-9][0-9 ]{0,99}|\{[0-9]+\.\.[0-9]+\} ?|\$\(seq [^;\n]{1,99})[;\n]")
_GUARD = re.compile(rf"(?:-z|! -[nv])[ \t]+[\"']?\$?\{{?(?:{JOB_ID}|\w+_VISIBLE_DEVICES)")
_FROM_RANK = re.compile(rf"""\\?["']?\\?\$(?:\{{?|\(\([^)]{{0,80}}?)(?:{LOCAL_RANKS}|LOCAL_RANK)\b""")
_COPIES_RANK = re.compile(rf"\b(\w{{1,60}})={_FROM_RANK.pattern}")
_FORWARDS = re.compile(rf"(?<![^\s\"'(])(?:-x|-genv|-genvlist|-env|-envlist)[ \t]+[\"']?(?:\w+,){{0,40}}({_GPU_LIST})")
# torchrun takes any start of an option's name. deepspeed's counts only right after the program, before the user's.
_NPROC = re.compile(
    r"(--nproc[-_]per[-_]node|(?<=torchrun )--nproc|(?<=deepspeed )--num_gpus)(?:=|[ \t]+)([\"']?[\w${}]+)"
)
_CALLS_ITSELF = re.compile(r"\$\{?(?:0|BASH_SOURCE)")
_CHOOSES_GPUS = re.compile(
    rf"{LOCAL_RANKS}|LOCAL_RANK|{_GPU_LIST}"
    r"|(?i:(?:select|bind|set)[_-]?gpu|gpu[_-]?(?:bind|id)|wrapper|mpibind)"
)
_OWN_MPS = re.compile(r"nvidia-cuda-mps-control|CRAY_CUDA_MPS")
_OWN_HOSTS = re.compile(r"-O|-H|-f|--?(?:over(?:subscribe|commit)|use-hwthread-cpus|hosts?|(?:host|machine)file)")


def check_ranks(script: Script, reading: Reading) -> None:
    _check_gpu_lists(script, reading)
    _check_early_ranks(script, reading)
    _check_workers(script, reading)
    for launch in (launch for launch in script.launches if script.body.runs(launch.word.start)):
        for check in (_check_nodes, _check_count, _check_sharing):
            check(script, reading, launch, script.body.line_at(launch.word.start))


def _check_gpu_lists(script: Script, reading: Reading) -> None:
    body, findings = script.body, script.findings
    # A test for the scheduler's list just before means that this one is for runs without it.
    settings = [
        (found, body.line_at(found.start()))
        for found in script.find(_SETS_GPUS)
        if not _GUARD.search(" ".join(body.code[max(0, found.start() - 120) : found.start()].split("\n")[-2:]))
    ]
    for stated in script.header.all(*script.options.environment):
        settings += [(found, stated.line) for found in _SETS_GPUS.finditer(stated.text)]
    counters = {found[1] for found in script.find(_NUMBER_LOOP)} if settings else ()
    ranks = {found[1] for found in script.find(_COPIES_RANK)} if settings else ()
    for found, line in settings:
        name, variable = found[1] or found[2], _FROM_VARIABLE.match(found[3])
        fixed = _FIXED.match(script.constants.text(f"${variable[1]}") if variable else found[3])
        if numbers := (fixed and fixed[1]) or (variable and variable[1] in counters and f"${variable[1]}"):
            message = f"{name}={numbers} replaces the scheduler's list, so the job may run on another job's GPUs"
            remedy = "Remove it, or pick entries from the list that the job was given."
            findings.error("fixed-gpus", line, message, remedy, mild=reading.whole_nodes)
        elif _FROM_RANK.match(found[3]) or (variable and variable[1] in ranks):
            message = f"the local rank is no GPU number: on a shared node, {name} then names another job's GPU"
            remedy = f"Use the rank as a position in the list: `gpus=(${{{name}//,/ }})`, then `${{gpus[rank]}}`."
            findings.error("gpu-from-rank", line, message, remedy, mild=reading.whole_nodes)
    for found in script.find(_FORWARDS) if script.use.launches else ():
        message = f"forwarding {found[1]} gives every host the first host's list, though each has its own"
        line = body.line_at(found.start())
        findings.error("forwarded-gpus", line, message, "Remove the option.", mild=reading.nodes == 1)


def _check_early_ranks(script: Script, reading: Reading) -> None:
    """The batch shell is task 0 or no rank at all, so what it expands is the same for every rank."""
    body = script.body
    if reading.tasks == 1 or not any(RANK_VARIABLE.fullmatch(found.name) for found in body.references):
        return
    # A script that launches itself also holds the lines that its ranks run.
    if any(_CALLS_ITSELF.search(word.text) for launch in script.launches for word in launch.program[:3]):
        return

    def report(name: str, offset: int) -> None:
        if not body.runs(offset) or (name.endswith(("NODEID", "_NODENUM")) and reading.nodes == 1):
            return
        message = f"${name} is expanded once, before the launcher starts the ranks, so they all get the same value"
        remedy = f"Let each rank expand it: `LAUNCHER bash -c '... ${name}'`, or write `\\${name}` in text for a rank."
        script.findings.error("early-rank", body.line_at(offset), message, remedy)

    launching = {id(launch.command) for launch in script.launches}
    carriers: dict[str, tuple[str, int]] = {}
    exported: set[str] = set()

    def source(word: Word) -> tuple[str, int] | None:
        direct = next((found[:2] for found in word.variables if RANK_VARIABLE.fullmatch(found.name)), None)
        return direct or next((carriers[found.name] for found in word.variables if found.name in carriers), None)

    for command in (command for command in script.commands if not command.in_function):
        if id(command) in launching:
            early = map(source, command.words)
            for name, offset in filter(None, [*early, *(carriers.get(name) for name in sorted(exported))]):
                report(name, offset)
            exported.clear()
        for name, value in command.assignments():
            if origin := source(value):
                carriers[name] = origin
                if command.program in ("export", "setenv") and re.search("RANK|VISIBLE_DEVICES", name):
                    exported.add(name)
            elif not body.text.endswith("+=", 0, value.start):
                carriers.pop(name, None)
    for found in body.references if script.launches else ():
        if found.in_here_document and RANK_VARIABLE.fullmatch(found.name):
            report(found.name, found.start)


def _check_nodes(script: Script, reading: Reading, launch: Launch, line: int) -> None:
    if launch.launcher != "srun" or not reading.nodes or not script.header.get(*script.options.nodes):
        return
    if (wanted := script.constants.number(launch.option("-N", "--nodes")) or 0) > reading.nodes:
        message = f"srun asks for {wanted} nodes, but the job has {reading.nodes}, so it starts nothing"
        script.findings.error("task-count", line, message, "Make the two agree, or leave the count out.")


def _check_count(script: Script, reading: Reading, launch: Launch, line: int) -> None:
    total = script.constants.number(launch.total)
    if not total or not reading.tasks or total <= reading.tasks or launch.launcher in ("jsrun", "lrun", "horovodrun"):
        return
    options = (name for name, value in launch.options if not script.is_host_file(value))
    if reading.whole_nodes or any(map(_OWN_HOSTS.fullmatch, options)):
        return
    has_cpus = total <= (reading.cpus or total)
    if has_cpus and launch.launcher == "srun":
        return
    message = f"{launch.launcher} starts {total} ranks, but the header asks for {counted(reading.tasks, 'task')}, "
    message += "which Open MPI refuses" if has_cpus else "so it fails or the ranks share CPUs"
    # Some sites give whole nodes to a header that counts only nodes.
    mild = has_cpus or not script.header.get(*script.options.tasks, *script.options.cpus)
    script.findings.error("task-count", line, message, "Make the two agree, or leave the count out.", mild=mild)


def _check_sharing(script: Script, reading: Reading, launch: Launch, line: int) -> None:
    ranks, gpus = ranks_per_node(script, reading, launch), reading.gpus_per_node
    is_chore = launch.program and launch.program[0].text in CHORES
    if not ranks or not gpus or ranks == 1 or is_chore:
        return
    sharing = f"{ranks} ranks on each node share {counted(gpus, 'GPU')}"
    if ranks > gpus and not reading.mps and not script.mentions(_OWN_MPS):
        if reading.gpu_mode == "exclusive_process":
            message = f"{sharing}, but exclusive_process admits one process on each, so the others fail"
            remedy = "Add mps=yes, use mode=shared, or run one rank per GPU."
            script.findings.error("exclusive-gpu", line, message, remedy)
        else:
            message = f"{sharing}, taking turns; the GPU count is for each node, not for each rank"
            remedy = f"If each is to have its own, ask for {ranks} GPUs per node."
            script.findings.note("shared-gpu", line, message, remedy)
    binds = binds_gpus(script, reading, launch, launch.command)
    if gpus > 1 and not binds and not script.mentions(_CHOOSES_GPUS) and not script.mentions(STARTS_WORKERS):
        message = (
            f"nothing gives each of a node's {ranks} ranks a GPU, so unless the program chooses, all use the first"
        )
        remedy = "Start a wrapper that picks by local rank, or use `launcher: mpi` in a job file."
        script.findings.note("unassigned-gpus", line, message, remedy)


def _check_workers(script: Script, reading: Reading) -> None:
    if not (gpus := reading.gpus_per_node):
        return
    starters = [launch for launch in script.launches if any("nproc" in word.text for word in launch.program)]
    by_line = {script.body.line_at(word.start): launch for launch in starters for word in launch.program}
    matches = list(script.find(_NPROC))
    for found in matches:
        if not (each := script.constants.number(found[2])):
            continue
        line = script.body.line_at(found.start())
        copies = (line in by_line and ranks_per_node(script, reading, by_line[line])) or 1
        workers = f"{found[1]} starts {counted(each, 'worker')}"
        workers += f" in each of {copies} tasks" * (copies > 1)
        workers += f" on a node that has {counted(gpus, 'GPU')} for the job"
        remedy = f"Start one launcher on each node, with {found[1]}={gpus}."
        if each * copies > gpus:
            script.findings.error("nproc", line, f"{workers}, so some fail or share one", remedy)
        elif each * copies < gpus and len(matches) == 1:
            script.findings.note("nproc", line, f"{workers}, which may leave some idle", remedy)
