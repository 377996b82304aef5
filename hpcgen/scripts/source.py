"""A hand-written script, read as its scheduler would read it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin
from hpcgen.schedulers.lsf import meaning as lsf_meaning
from hpcgen.schedulers.lsf import reader as lsf_reader
from hpcgen.schedulers.reading import Findings, Header, Reading, Use, nearest_option
from hpcgen.schedulers.slurm import meaning as slurm_meaning
from hpcgen.schedulers.slurm import reader as slurm_reader
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, STARTS_WORKERS, Constants, find_launches, resource_sets
from hpcgen.shell.scanner import Body
from hpcgen.spec.site import Site

SCHEDULER_VARIABLE = re.compile(r"\b(?:SLURMD?_|LS[BF]_)\w+|\bLS_SUBCWD\b", re.ASCII)


class Dialect(NamedTuple):
    name: str
    prefix: str
    directive: re.Pattern[str]
    read: Callable[[Sequence[str], Container[int], Findings], Header]
    interpret: Callable[[Header, Use, Site | None], Reading]


DIALECTS = (
    Dialect("slurm", "#SBATCH", slurm_reader.DIRECTIVE, slurm_reader.read, slurm_meaning.interpret),
    Dialect("lsf", "#BSUB", lsf_reader.DIRECTIVE, lsf_reader.read, lsf_meaning.interpret),
)

_LIKE_A_DIRECTIVE = re.compile(r"([#!$]{0,2})([A-Za-z]{3,8}):?[ \t]+--?[A-Za-z]")
_NAMES_A_PROGRAM = re.compile(r"<|\s[^\s=-]*\.(?:sh|py|slurm|sbatch)\b|(?<!-[oeD])\s\./\S")
_OTHER_SCHEDULER = re.compile(r"^#(PBS|\$|COBALT|MSUB|PJM|OAR) +-", re.MULTILINE)
_OTHER_LANGUAGE = re.compile(r"#!.*\b(?:python|perl|ruby|julia|Rscript)")
_HPCGEN_RUNTIME = "\n# ---- The rest supports the lines above."
_HPCGEN_RANKS = re.compile(r"^hpcgen_nodes=([0-9]{1,9}) hpcgen_per_node=([0-9]{1,9})", re.MULTILINE)


class Script:
    """Raises `HpcgenError` for a file that is no job script. `scheduler` settles a script that has both headers."""

    def __init__(self, content: bytes, file: str, scheduler: str | None = None) -> None:
        self.file = file
        self.findings = Findings(file)
        self.text = self._decode(content)
        self.lines = self.text.split("\n")
        own_lines, marker, runtime = self.text.partition(_HPCGEN_RUNTIME)
        self.runtime = runtime if marker and "\nhpcgen_job() {" in own_lines else ""
        """What follows the user's lines in a script that hpcgen wrote."""
        self.body = Body(own_lines if self.runtime else self.text)
        self.dialect = self._choose_dialect(scheduler)
        self.header = self.dialect.read(self.lines, self.body.quoted, self.findings)
        # An array may hold a launch line for later.
        self.commands = sorted([*self.body.commands, *self.body.listed], key=lambda command: command.start)
        self.launches = list(find_launches(self.commands))
        self.constants = Constants(self.body)
        self.use = self._use()
        self._searched: dict[re.Pattern[str], bool] = {}

    def mentions(self, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern occurs outside the comments."""
        if pattern not in self._searched:
            self._searched[pattern] = bool(pattern.search(self.body.code))
        return self._searched[pattern]

    def find(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Where the pattern occurs in text that may run."""
        return (found for found in pattern.finditer(self.body.code) if self.body.runs(found.start()))

    @property
    def is_shell(self) -> bool:
        return not _OTHER_LANGUAGE.match(self.text)

    def interpret(self, site: Site | None) -> Reading:
        return self.dialect.interpret(self.header, self.use, site)

    def _refuse(self, code: str, message: str, remedy: str = "") -> HpcgenError:
        misspelt = [found for found in self.findings.all if found.code == "misspelt-directive"]
        return HpcgenError(*misspelt, Diagnostic(message, remedy, Origin(self.file), code=code))

    def _decode(self, content: bytes) -> str:
        if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self._refuse("not-a-script", "the file is UTF-16, which no shell can read", "Save it as UTF-8.")
        if b"\0" in content:
            raise self._refuse("not-a-script", "this is a binary file, not a job script")
        text = content.decode("utf-8-sig", "surrogateescape")
        if not text.strip():
            raise self._refuse("not-a-script", "the file is empty")
        if content.startswith(codecs.BOM_UTF8):
            message = "the file starts with a byte order mark, which hides its #! line from the scheduler"
            self.findings.error("encoding", 1, message, "Save it as UTF-8 without BOM.")
        if "\r\n" in text:
            message = "the lines end in CRLF, which sbatch refuses and which fails the job on LSF"
            line = text.count("\n", 0, text.index("\r\n")) + 1
            self.findings.error("encoding", line, message, "Save it with Unix line ends, or run dos2unix.")
        return text.replace("\r\n", "\n")

    def _choose_dialect(self, preferred: str | None) -> Dialect:
        counts = dict.fromkeys(DIALECTS, 0)
        is_quoted = False
        for number, line in enumerate(self.lines, 1):
            dialect = next((one for one in DIALECTS if one.directive.match(line)), None) if "#" in line else None
            if number in self.body.quoted:
                is_quoted = is_quoted or bool(dialect)
            elif dialect:
                counts[dialect] += 1
            elif found := _LIKE_A_DIRECTIVE.match(line):
                self._report_if_misspelt(number, found[1], found[2])
        # hpcgen's scripts for Slurm may hold a user's #BSUB lines, and the other way round.
        if self.runtime and (own := [one for one in DIALECTS if self.lines[1].startswith(one.prefix)]):
            return own[0]
        if present := [dialect for dialect in DIALECTS if counts[dialect]]:
            return max(present, key=lambda dialect: (dialect.name == preferred, counts[dialect]))
        if is_quoted:
            message = "this script only writes job scripts: its directives are all inside quotes or here-documents"
            raise self._refuse("no-directives", message, "Give one of the scripts that it writes.")
        if other := _OTHER_SCHEDULER.search(self.text):
            raise self._refuse("no-directives", f"this is a script for another scheduler: it has #{other[1]} lines")
        raise self._refuse("no-directives", "this is not a job script: it has no #BSUB or #SBATCH line")

    def _report_if_misspelt(self, number: int, marks: str, word: str) -> None:
        if marks == "##" or (not marks and not word.isupper()):
            return
        for prefix in (dialect.prefix for dialect in DIALECTS):
            meant = prefix[1:]
            # `#sbatch --array=1-9 job.sh` is a usage note or a command that is turned off.
            if word == meant.lower() and (_NAMES_A_PROGRAM.search(self.lines[number - 1]) or self._is_in_body(number)):
                return
            if sorted(word.upper()) == sorted(meant) or (word.isupper() and nearest_option(word, [meant])):
                message = f"`{marks}{word}` is not `{prefix}`, so the scheduler ignores this line"
                self.findings.error("misspelt-directive", number, message, f"Write `{prefix}`.", mild=marks == "#!")

    def _is_in_body(self, number: int) -> bool:
        return any(number > self.body.line_at(command.start) for command in self.body.commands[:1])

    def _use(self) -> Use:
        if self.runtime:
            sizes = _HPCGEN_RANKS.search(self.runtime)
            ranks = int(sizes[1]) * int(sizes[2]) if sizes else None
            launches = bool(sizes) or bool(NAMES_A_LAUNCHER.search(self.body.code))
            return Use(launches, 0 if re.search("--nproc.per.node|--num_(gpus|proc)", self.runtime) else ranks)
        code = self.body.code
        counts = {0 if launch.per_node == "1" else self.constants.number(launch.total) for launch in self.launches}
        if STARTS_WORKERS.search(code) and counts == {None}:
            counts = {0}
        return Use(
            bool(NAMES_A_LAUNCHER.search(code)),
            counts.pop() if len(counts) == 1 else None,
            frozenset(SCHEDULER_VARIABLE.findall(code)),
            resource_sets=tuple(resource_sets(self.launches, self.constants)),
        )
