"""A script's one plain srun or mpirun line as `launch`.

hpcgen's own launch binds ranks, picks an MPI plug-in and ends all ranks at a failure, each in its own way. So on the
script's scheduler `launch` is a function that runs the line as it was, and only the others get a `launcher`.
"""

import re

from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.convert.draft import Draft
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, RANK_VARIABLE, STARTS_WORKERS, Launch
from hpcgen.scripts.source import Script
from hpcgen.shell.commands import Word, literal
from hpcgen.spec.site import Site

_MPI_OF_MODULE = {"openmpi": r"open-?mpi|\bompi", "intelmpi": r"intel-?mpi|\bimpi|oneapi-mpi", "mpich": r"\bmpich"}
_MPI_WITH_OWN_WAYS = re.compile(r"spectrum|smpi|mvapich|cray|platform.mpi|hpcx|\bmpt\b", re.IGNORECASE)
_ONLY_FOR_SRUN = frozenset({"--mpi", "-u", "--unbuffered", "-l", "--label"})
# A body that names these looks after its ranks itself.
_MANAGES_RANKS = re.compile(r"VISIBLE_DEVICES|CUDA_MPS|\blaunch\b|SRUN_|SLURM_CPU_BIND|I_MPI_PIN|\btrap\b")
_ALWAYS_ON_PATH = re.compile(r"python[\d.]*|bash|sh|julia|Rscript|hostname|singularity|apptainer")


def take_launch(draft: Draft, reading: Reading, site: Site) -> Launch | None:
    """Takes the launch if hpcgen would start the same ranks, and the rest of the script would not notice."""
    script, ranks, nodes = draft.script, reading.ranks, reading.nodes
    if len(script.launches) != 1 or len(NAMES_A_LAUNCHER.findall(script.body.code)) != 1 or not ranks or not nodes:
        return None
    launch = script.launches[0]
    if not _is_plain(script, launch) or not _counts_agree(script, launch, reading, ranks, nodes):
        return None
    if not (program := _program(script, launch.program[0])):
        return None
    if launch.launcher in script.scheduler.launchers:
        launcher = "mpi" if ranks > 1 else None
    elif not (launcher := _mpi(script, launch, site)):
        return None
    as_it_was = draft.text(launch.word.start, launch.program[0].start)
    draft.replace(launch.word.start, launch.program[0].start, "launch ")
    draft.own_keys |= {"launcher": launcher and "none", "setup": f'launch() {{ {as_it_was}"$@"; }}\n'}
    draft.keys |= {"launcher": launcher, "tasks_per_node": ranks // nodes, "bind": "none" if ranks > 1 else None}
    if reading.gpus_per_node and not reading.binds_gpus and ranks > nodes:
        draft.keys["gpu.visible"] = "all"
    if "/" not in program and not _ALWAYS_ON_PATH.fullmatch(program):
        # Unlike a shell, srun and mpirun look in the working folder after PATH.
        path = draft.own_keys["env.PATH"] = draft.keys.get("env.PATH", "$PATH")
        draft.keys["env.PATH"] = f"{path}:."
    _explain(draft, launch)
    return launch


def _explain(draft: Draft, launch: Launch) -> None:
    scheduler = draft.script.scheduler
    message = f"`{launch.word.text}` became `launch`, which on {scheduler.title} still runs it as it was"
    remedy = (
        "Elsewhere hpcgen starts the ranks, evenly spread, and a failed one ends the others.\n"
        f"For that on {scheduler.title} too, remove `launcher`, `setup` and any counts under `{scheduler.name}`."
    )
    draft.note(launch.word.start, message, remedy)


def _program(script: Script, word: Word) -> str | None:
    """Its name or path. None for a variable that may hold the launcher's options."""
    text = literal(word.text) or script.constants.text(word.text) or ("/" in word.text and word.text)
    return text if text and not text.startswith("-") else None


def _is_plain(script: Script, launch: Launch) -> bool:
    command = launch.command
    if command.nested or command.before or command.after == "&" or command.words[0] != launch.word:
        return False
    if launch.word.text not in ("srun", "mpirun", "mpiexec") or not launch.program or "=" in launch.program[0].text:
        return False
    # A redirection among the options would go with them.
    if re.search("[<>]", script.text[launch.word.start : launch.program[0].start]):
        return False
    # `launch` gives its ranks no standard input.
    if any("<" in operator for one in (command, *script.body.calls("exec")) for operator, _ in one.redirections):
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
        if on_srun and name in _ONLY_FOR_SRUN:
            return bool(re.fullmatch(r"\w*", value or ""))
        if name.endswith(("hostfile", "machinefile", "-f")):
            return script.is_host_file(value)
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
