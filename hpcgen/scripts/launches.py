"""The commands of a script that start tasks or workers, and how many they start."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hpcgen.schedulers.reading import ResourceSets
from hpcgen.shell.commands import HEADS, Command, Word, literal
from hpcgen.shell.scanner import Body

_OF_TASKS = r"srun|mpirun|mpiexec|orterun|jsrun|lrun|blaunch|aprun|ibrun|mpprun|horovodrun|charmrun|pbsdsh"
NAMES_A_LAUNCHER = re.compile(rf"(?<![A-Za-z-])(?:{_OF_TASKS})(?![a-z])|\$\{{?(?:MPI_?)?(?:RUN|EXEC|LAUNCH)", re.I)
_TASK_LAUNCHER = re.compile(rf"({_OF_TASKS})(?:[._]\w+)?")
STARTS_WORKERS = re.compile(r"\b(?:torchrun|torch\.distributed\.(?:run|launch)|accelerate\s+launch|deepspeed\s)")
LOCAL_RANKS = r"SLURM_LOCALID|(?:OMPI|MV2)_COMM_WORLD_LOCAL_RANK|MPI_LOCALRANKID|JSM_NAMESPACE_LOCAL_RANK"
LOCAL_RANKS += r"|PALS_LOCAL_RANKID|PMI_LOCAL_RANK"
RANK_VARIABLE = re.compile(
    rf"{LOCAL_RANKS}|SLURM_PROCID|SLURM_NODEID|(?:OMPI|MV2)_COMM_WORLD_RANK|PMIX?_RANK|JSM_NAMESPACE_RANK|LSF_PM_TASKID"
    r"|PALS_RANKID|PBS_V?NODENUM"
)
_ONLY_TALK = HEADS | {"echo", "printf", "which", "type", "command", "module", "ml", "ls", "ldd", "man", "alias"}

_TOTAL = {"srun": ("-n", "--ntasks"), "jsrun": ("-p", "--np"), "pbsdsh": ("-c",)}
_IN_EACH_SET = ((("-a", "--tasks_per_rs"), "1"), (("-c", "--cpu_per_rs"), "1"), (("-g", "--gpu_per_rs"), "0"))
_MPI_TOTAL = ("-n", "-np", "--np", "--n")
_PER_NODE = ("--ntasks-per-node", "--tasks-per-node", "-ppn", "--ppn", "-perhost", "-npernode", "--npernode")
_ONLY_ASKS = frozenset({"--version", "-version", "-V", "--help", "-info"})
_MAPS = re.compile(
    r"--?(?:map-by .*(?i:ppr:|pe=)|npersocket|hosts? |H |f |(?:host|machine|rank)file|app |configfile|multi-prog)"
)
_TWO_VALUES = frozenset({"-mca", "--mca", "-gmca", "--gmca", "--prtemca", "-genv", "-env"})
_GLUED = re.compile(r"""(-[A-Za-z])([0-9$"].*|ALL_\w+|(?<=-b)(?:packed|rs|none).*)""")
_NO_VALUE = re.compile(
    r"-[lusvOKQXWZ]|-K\d|--?(?:label|unbuffered|verbose|quiet|exclusive|exact|overlap|overcommit|oversubscribe|pty"
    r"|kill-on-bad-exit|whole|multi-prog|preserve-env|report-bindings|display-\w+|tag-output|timestamp-output|gpu|aff"
    r"|allow-run-as-root|use-hwthread-cpus|pernode|genvall|genvnone|envall|print-rank-map|lsf|no-[\w-]+|bind-to-\w+)"
)
_JSRUN_FLAGS = frozenset({"-i", "--immediate"})  # srun's -i names a file


class Launch(NamedTuple):
    command: Command
    launcher: str
    word: Word
    """The launcher as typed."""
    options: list[tuple[str, str | None]]
    program: list[Word]

    def option(self, *names: str) -> str | None:
        """The value as typed; empty for a flag."""
        return next((value or "" for name, value in reversed(self.options) if name in names), None)

    @property
    def total(self) -> str | None:
        return self.option(*_TOTAL.get(self.launcher, _MPI_TOTAL))

    @property
    def per_node(self) -> str | None:
        if found := re.match(r"ppr:(\w+):node", self.option("--map-by", "-map-by") or ""):
            return found[1]
        if self.option("-pernode", "--pernode") is not None:
            return "1"
        return self.option(*_PER_NODE, *["-N"] * (self.launcher != "srun"))

    @property
    def is_mapped(self) -> bool:
        """Whether, given no count, something other than the header decides how many ranks start."""
        return any(_MAPS.match(f"{name} {value}") for name, value in self.options)


def find_launches(commands: Iterable[Command]) -> Iterator[Launch]:
    for command in commands:
        words = command.arguments
        if not words or words[0].text in _ONLY_TALK:
            continue
        # `time`, `env`, `timeout` or a profiler may stand in front.
        for index, word in enumerate(words):
            if found := _TASK_LAUNCHER.fullmatch(word.text.rpartition("/")[2]):
                options, program = _options(found[1], words[index + 1 :])
                if not any(name in _ONLY_ASKS for name, _ in options):
                    yield Launch(command, found[1], word, options, program)
                break


def _options(launcher: str, words: list[Word]) -> tuple[list[tuple[str, str | None]], list[Word]]:
    options: list[tuple[str, str | None]] = []
    index = 0
    while index < len(words) and (text := words[index].text).startswith("-"):
        index += 1
        if text == "--":
            break
        if glued := re.fullmatch(r"(--?[\w-]+)=(.*)", text, re.DOTALL) or _GLUED.fullmatch(text):
            options.append((glued[1], glued[2]))
        elif _NO_VALUE.fullmatch(text) or (launcher == "jsrun" and text in _JSRUN_FLAGS):
            options.append((text, None))
        else:
            end = index + 1 + (text in _TWO_VALUES)
            options.append((text, " ".join(word.text for word in words[index:end])))
            index = end
    return options, words[index:]


class Constants:
    """The numbers that words stand for, where the script leaves no doubt."""

    def __init__(self, body: Body) -> None:
        self.values: dict[str, str | None] = {}
        for command in body.commands:
            for name, value in command.assignments():
                self.values[name] = None if name in self.values or command.nested else literal(value.text)

    def text(self, word: str | None) -> str:
        text = (word or "").strip("\"'")
        if variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", text):
            return self.values.get(variable[1] or variable[2]) or ""
        return text

    def number(self, word: str | None) -> int | None:
        return int(text) if re.fullmatch(r"[0-9]{1,9}", text := self.text(word)) else None


def resource_sets(launches: list[Launch], constants: Constants) -> Iterator[ResourceSets]:
    """Those of each jsrun whose counts are known."""
    for launch in (launch for launch in launches if launch.launcher == "jsrun"):
        total, per_node = (
            constants.number(launch.option(*names)) for names in (("-n", "--nrs"), ("-r", "--rs_per_host"))
        )
        tasks, cpus, gpus = (constants.number(launch.option(*names) or default) for names, default in _IN_EACH_SET)
        if tasks and cpus and gpus is not None and launch.total is None:
            yield ResourceSets(total, per_node, tasks, cpus, gpus)
