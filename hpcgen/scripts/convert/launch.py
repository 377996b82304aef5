"""A script's one plain srun or mpirun line as a `launcher`."""

import re

from hpcgen.resolve.shell_text import PORTABLE_VARIABLES, SCHEDULER_VARIABLE
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.convert.draft import Draft, as_value
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, RANK_VARIABLE, STARTS_WORKERS, Launch
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import Word
from hpcgen.spec.site import Site

_MPI_OF_MODULE = {"openmpi": r"open-?mpi|\bompi", "intelmpi": r"intel-?mpi|\bimpi|oneapi-mpi", "mpich": r"\bmpich"}
_MPI_WITH_OWN_WAYS = re.compile(r"spectrum|smpi|mvapich|cray|platform.mpi|hpcx|\bmpt\b", re.IGNORECASE)
_PASSED_TO_SRUN = frozenset({"--mpi", "-u", "--unbuffered", "-l", "--label"})
# A body that names these looks after its ranks itself.
_MANAGES_RANKS = re.compile(r"VISIBLE_DEVICES|CUDA_MPS|\blaunch\b|SRUN_|SLURM_CPU_BIND|I_MPI_PIN|\btrap\b")


def take_launch(draft: Draft, reading: Reading, site: Site, shell: str) -> Launch | None:
    """Takes the launch if hpcgen would start the same ranks, and the rest of the script would not notice."""
    script, ranks, nodes = draft.script, reading.ranks, reading.nodes
    if len(script.launches) != 1 or len(NAMES_A_LAUNCHER.findall(script.body.code)) != 1 or not ranks or not nodes:
        return None
    launch = script.launches[0]
    if not _is_plain(script, launch) or not _counts_agree(script, launch, reading, ranks, nodes):
        return None
    # `launch` exists only in bash.
    is_all_that_is_left = _is_all_that_is_left(draft, launch)
    if shell != "bash" and not (shell == "sh" and is_all_that_is_left):
        return None
    if launch.launcher in script.scheduler.launchers:
        passed = [f"{name}={value}" if value else name for name, value in launch.options if name in _PASSED_TO_SRUN]
        draft.own_keys |= {"launcher": "srun", "launcher_args": passed or None}
        launcher = "mpi" if ranks > 1 else None
    elif not (launcher := _mpi(script, launch, site)):
        return None
    draft.keys |= {"launcher": launcher, "tasks_per_node": ranks // nodes}
    remedies = ["Each rank is now bound to cores of its own; `bind: none` turns that off."] * (ranks > 1)
    if reading.gpus_per_node and not reading.binds_gpus and ranks > nodes:
        draft.keys["gpu.visible"] = "all"
        remedies.append("Ranks still see all of their node's GPUs; `gpu.visible: own` gives each its own.")
    if nodes > 1 and ranks != reading.tasks and not launch.per_node:
        remedies.append("The ranks are now spread evenly, where mpirun may have filled the first host's slots first.")
    if launcher == "mpi" and launch.launcher != "srun":
        remedies.append("`mpi` is the profile's choice; to keep mpirun everywhere, write openmpi, mpich or intelmpi.")
    message = f"`{launch.word.text}` became a `launcher`; ranks get no standard input, and a failed one ends the others"
    draft.note(launch.word.start, message, "\n".join(remedies))
    if is_all_that_is_left:
        draft.keys["command"] = " ".join(map(draft.word, launch.program))
        draft.start = len(script.text)
    else:
        draft.replace(launch.word.start, launch.program[0].start, "launch ")
    return launch


def _is_plain(script: Script, launch: Launch) -> bool:
    command = launch.command
    if command.nested or command.before or command.after == "&" or command.words[0] != launch.word:
        return False
    if launch.word.text not in ("srun", "mpirun", "mpiexec") or not launch.program or "=" in launch.program[0].text:
        return False
    # A redirection among the options would go with them.
    if re.search("[<>]", script.text[launch.word.start : launch.program[0].start]):
        return False
    if any("<" in operator for operator, _ in command.redirections):
        return False
    # Only the script's own shell can open a process substitution.
    if any(re.search(r"^:$|[<>]\(", word.bare) for word in launch.program):
        return False
    is_warned = script.header.get(*script.options.warning)
    return not is_warned and not any(map(script.mentions, (_MANAGES_RANKS, STARTS_WORKERS, RANK_VARIABLE)))


def _counts_agree(script: Script, launch: Launch, reading: Reading, ranks: int, nodes: int) -> bool:
    on_srun = launch.launcher == "srun"
    # Given no count, mpirun starts a rank for each task, or for each CPU if the header names no tasks.
    has_one_each = ranks == reading.tasks and script.header.get(*script.options.tasks)
    if not (on_srun or launch.total or launch.per_node or has_one_each):
        return False
    expected = dict.fromkeys(("-n", "-np", "--np", "--ntasks"), ranks)
    expected |= dict.fromkeys(("--ntasks-per-node", "-ppn", "-npernode"), ranks // nodes)
    if on_srun:
        expected |= dict.fromkeys(("-N", "--nodes"), nodes)
        expected |= dict.fromkeys(("-c", "--cpus-per-task"), (reading.cpus or 0) // ranks)

    def agrees(name: str, value: str | None) -> bool:
        if on_srun and name in _PASSED_TO_SRUN:
            return bool(re.fullmatch(r"\w*", value or ""))
        is_all = re.fullmatch(rf'"?\$\{{?(?:{"|".join(script.dialect.task_counts)})\}}?"?', value or "")
        number = reading.tasks if is_all else script.constants.number(value)
        return name in expected and number == expected[name]

    return all(agrees(*option) for option in launch.options)


def _mpi(script: Script, launch: Launch, site: Site) -> str | None:
    """Whose mpirun it is, as far as the modules or the site tell."""
    modules = " ".join(word.text for command in script.body.calls("module", "ml") for word in command.words)
    named = [name for name, pattern in _MPI_OF_MODULE.items() if re.search(pattern, modules, re.IGNORECASE)]
    if launch.launcher == "srun" or len(named) > 1 or _MPI_WITH_OWN_WAYS.search(modules):
        return None
    # `mpi` may mean srun, under which another MPI's ranks may each think that they are alone.
    return named[0] if named else "mpi" if site.mpi in _MPI_OF_MODULE else None


def _is_all_that_is_left(draft: Draft, launch: Launch) -> bool:
    end = draft.end_if_next(launch.command)
    return bool(end and not draft.script.body.code[end:].strip()) and all(map(_is_same_in_ranks, launch.program))


def _is_same_in_ranks(word: Word) -> bool:
    """A `command` is expanded in each rank, and the script's line was expanded once."""
    names = {found.name for found in word.variables} - PORTABLE_VARIABLES.keys()
    inherited = (not SCHEDULER_VARIABLE.match(name) and not name.startswith(("HOST", "RANDOM")) for name in names)
    return not re.search(r"[$`*?\[{]", word.text) or (bool(as_value(word.text)) and all(inherited))
