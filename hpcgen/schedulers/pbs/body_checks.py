"""Commands that work elsewhere, and that under PBS go wrong without a word."""

import re

from hpcgen.schedulers.pbs import DESCRIPTOR, surroundings, torque, values
from hpcgen.schedulers.reading import Reading
from hpcgen.schedulers.stated import signal_name
from hpcgen.shell.commands import Command, Word, literal, started
from hpcgen.shell.scanner import Body

_RELATIVE_PATH = re.compile(r"\.\.?/|[A-Za-z_][\w/.-]*\.(?:py|sh|R|jl|m|in|inp|txt|ya?ml|json|exe|x)$")
_ONLY_NAMES_FILES = frozenset({"", "echo", "printf", "module", "ml", "export", "for", "case", "which"})
_ONCE_A_HOST = re.compile(r"\b(?:torchrun|accelerate|mkdir|cp|rsync|tar|rm)\b")
_OPEN_MPI = re.compile(r"(?i:open-?mpi)|OMPI_|\s--?mca\s")
_NAMES_HOSTS = re.compile(
    r"\s(?:--?(?:hostfile|machinefile|rankfile|hosts?|app|version)|-[Hf])\b|\s\"?\$\{?\w*(?:OPT|ARG|FLAG)"
)
_GPU_LIST = r"\$\{?CUDA_VISIBLE_DEVICES\b"
_AS_NUMBER = re.compile(
    rf"\(\([^)\n]{{0,80}}CUDA_VISIBLE_DEVICES|(?:cuda:|--?(?:gpu|gpu[-_]?ids?|devices?)[= ]\"?){_GPU_LIST}"
)
_NUMBER_IF_UNSET = re.compile(rf"{_GPU_LIST}:?[-=][0-9]")
_AFTER_OWN_ARRAY = re.compile(r"depend=afterok:\"?\$\{?PBS_ARRAY_ID\b")


def check(reading: Reading, body: Body) -> None:
    checks = _Checks(reading, body)
    checks.folder()
    checks.remote_tasks()
    checks.other_hosts()
    checks.gpu_list()
    checks.variables()
    if not isinstance(reading.header, torque.TorqueHeader):
        checks.threads()
        checks.signals()
        checks.file_modes()


def _text(words: list[Word]) -> str:
    return " ".join(word.text for word in words)


class _Checks:
    def __init__(self, reading: Reading, body: Body) -> None:
        self.reading, self.body, self.header, self.findings = reading, body, reading.header, reading.header.findings
        self.commands = [command for command in body.commands if body.runs(command.start)]
        select = None if "-l select" in self.header.unreadable else self.header.get("-l select")
        self.chunk = values.select(select.text)[0] if select else values.Chunk(1, {})
        self.select_line = select.line if select else None

    def calls(self, *programs: str) -> list[list[Word]]:
        """The words of each, from the program on."""
        starts = ((command.words, index) for command in self.commands for index in started(command.words))
        return [words[index:] for words, index in starts if words[index].name in programs]

    def line(self, place: Word | Command) -> int:
        return self.body.line_at(place.start)

    def first_line_of(self, pattern: re.Pattern[str]) -> int | None:
        starts = (found.start() for found in pattern.finditer(self.body.code) if self.body.runs(found.start()))
        return next(map(self.body.line_at, starts), None)

    def folder(self) -> None:
        if surroundings.is_told_its_folder(self.header):
            return
        for command in surroundings.commands_at_home(self.body):
            words = () if command.program in _ONLY_NAMES_FILES else command.all_words
            # A bare program is found on PATH.
            paths = (word for word in words if word.text != command.program or "/" in word.text)
            if path := next((word for word in paths if _RELATIVE_PATH.match(word.text)), None):
                message = f"PBS starts the script in your home folder, so that is where {path.text} is"
                self.findings.note("start-folder", self.line(path), message, 'Start with `cd "$PBS_O_WORKDIR"`.')
                return

    def remote_tasks(self) -> None:
        settings = (pair for command in self.commands for pair in command.assignments())
        long_values = {name for name, value in settings if _has_lines(value)}
        for program, *words in self.calls(*DESCRIPTOR.remote_shells):
            name, line, text = program.name, self.line(program), _text(words)
            if any(_has_lines(word) or _quotes_any(word, long_values) for word in words):
                message = f"where the cgroups hook runs, {name} cuts an argument at its first line's end, and succeeds"
                self.findings.error("cut-argument", line, message, "Put the lines in a file, and start that.")
            paths = (word for word in words if _RELATIVE_PATH.match(word.text.strip("\"'")))
            if not re.search(r"\bcd\b|\s\"?(?:/|\$)\S*\.sh\b", f" {text}") and (path := next(paths, None)):
                message = f"{name} starts its tasks in your home folder, so that is where {path.text} is"
                self.findings.note("start-folder", line, message, "Give the whole path, as in `$PWD/NAME`.")
            if name == "pbsdsh":
                self.pbsdsh(line, text)

    def pbsdsh(self, line: int, text: str) -> None:
        if not isinstance(self.header, torque.TorqueHeader):
            remedy = "Start a `pbs_tmrsh HOST ... &` for each host, and `wait` for each."
            self.findings.note("lost-status", line, "pbsdsh succeeds even if its tasks fail", remedy)
        slots = self.chunk.number("mpiprocs")
        if slots > 1 and _ONCE_A_HOST.search(text) and not re.match(r"(?:-[vso] )*-[nuhc]", text):
            message = f"pbsdsh starts a task for each line of the node file, so this runs {slots} times on each host"
            self.findings.note("task-count", line, message, 'Loop over `sort -u "$PBS_NODEFILE"` with pbs_tmrsh.')

    def other_hosts(self) -> None:
        if (self.reading.nodes or 1) == 1:
            return
        if _OPEN_MPI.search(self.body.code) and "hostfile=" not in self.body.code:
            for words in [one for one in self.calls("mpirun", "mpiexec") if not _NAMES_HOSTS.search(_text(one))][:1]:
                message = "unless this Open MPI was built for PBS, it starts every rank on the first host"
                self.findings.note("idle-nodes", self.line(words[0]), message, 'Add `--hostfile "$PBS_NODEFILE"`.')
        for words in self.calls("ssh", "pdsh")[:1] if self.reading.gpus_per_node else ():
            message = f"what {words[0].name} starts gets no list of the job's GPUs, and may take another job's"
            self.findings.note("unassigned-gpus", self.line(words[0]), message, "Start it with pbs_tmrsh.")

    def gpu_list(self) -> None:
        findings = self.findings
        if self.reading.gpus_per_node and (everything := self.header.get("-V")):
            message = "-V also brings your CUDA_VISIBLE_DEVICES, which stays where PBS sets none"
            findings.note("forwarded-gpus", everything.line, message, "Name the variables with -v.")
        if line := self.first_line_of(_NUMBER_IF_UNSET):
            message = "where PBS sets no CUDA_VISIBLE_DEVICES, this number may be another job's GPU"
            findings.note("fixed-gpus", line, message, "Stop the job then, or ask for whole nodes.")
        is_own = "CUDA_VISIBLE_DEVICES" in self.body.assigned or isinstance(self.header, torque.TorqueHeader)
        if not is_own and (line := self.first_line_of(_AS_NUMBER)):
            message = "PBS fills CUDA_VISIBLE_DEVICES with UUIDs, and this takes it for a number"
            findings.note("gpu-uuid", line, message, "The job's GPUs are the devices from 0 up.")

    def variables(self) -> None:
        """Either dialect lacks some of the other's."""
        if line := self.first_line_of(_AFTER_OWN_ARRAY):
            message = "afterok goes by an array's last element to end, so that job may start though another has failed"
            self.findings.note("array-dependency", line, message, "Have it check the elements' results.")
        if self.header.get("-t"):
            foreign, title = re.compile("PBS_ARRAY_INDEX"), "Torque"
        elif not isinstance(self.header, torque.TorqueHeader):
            foreign, title = torque.VARIABLES, "PBS Professional"
        else:
            return
        first = {name: start for name, start, _ in reversed(self.body.references) if foreign.fullmatch(name)}
        for name, start in first.items():
            if name not in self.body.assigned and not re.match(r":?[-+=]", self.body.text[start + len(name) :][:2]):
                message = f"${name} is not set on {title}, so it is empty"
                self.findings.note("foreign-variable", self.body.line_at(start), message)

    def threads(self) -> None:
        cpus, ranks, threads = map(self.chunk.number, ("ncpus", "mpiprocs", "ompthreads"))
        is_chosen = threads or "OMP_NUM_THREADS" in self.body.code
        if ranks > 1 and cpus > 1 and not is_chosen and re.search("mpirun|mpiexec", self.body.code):
            message = f"PBS sets OMP_NUM_THREADS={cpus} for each of the {ranks} ranks that share these {cpus} CPUs"
            remedy = f"Add `:ompthreads={cpus // ranks or 1}`; -v does not change it."
            self.findings.note("thread-count", self.select_line, message, remedy)

    def signals(self) -> None:
        traps = {
            signal_name(literal(word.text) or ""): self.line(words[0])
            for words in self.calls("trap")
            for word in words[2:]
            if literal(words[1].text) not in ("", "-")
        }
        for signal in ("USR1", "USR2"):
            sent = [words for words in self.calls("qsig") if signal in _text(words)]
            is_own = any(signal in _text(words) for words in self.calls("kill", "pkill", "timeout"))
            if sent or (signal in traps and not is_own):
                message = f"PBS gives no warning by itself, and `qsig -s {signal}` ends a job in spite of any trap"
                line = self.line(sent[0][0]) if sent else traps[signal]
                remedy = "Use URG, or `checkpoint` in a job file."
                self.findings.error("untrapped-signal", line, message, remedy, mild=not sent)
        if "TERM" in traps and (self.reading.nodes or 1) > 1:
            message = "PBS sends TERM only on the first host, and kills the processes on the others with no warning"
            self.findings.note("untrapped-signal", traps["TERM"], message, "Use `checkpoint` in a job file.")
        elif "TERM" in traps and not traps.keys() & {"EXIT", "0"}:
            message = "PBS sends TERM to the program too, and if that ends first, this trap may never run"
            self.findings.note("untrapped-signal", traps["TERM"], message, "Trap EXIT, which always runs.")

    def file_modes(self) -> None:
        group = self.header.get("-W group_list")
        if group and not self.header.get("-W umask") and not self.calls("umask", "chmod"):
            message = f"PBS gives a job the umask 077, so {group.text} cannot read its files or logs"
            self.findings.note("private-files", group.line, message, "Add `-W umask=0027`.")


def _has_lines(word: Word) -> bool:
    """`printf %q` makes one line of several."""
    text = word.text.replace("\\\n", "")
    return "%q" not in text and ("\n" in text or "$(declare -f" in text)


def _quotes_any(word: Word, names: set[str]) -> bool:
    """Unquoted, a variable's lines become words."""
    return '"' in word.text and "%q" not in word.text and any(found.name in names for found in word.variables)
