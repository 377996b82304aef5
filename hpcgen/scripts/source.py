"""A hand-written script, read as its scheduler would read it."""

import codecs
import functools
import re
from collections import Counter
from collections.abc import Iterator

from hpcgen.codes import Code
from hpcgen.errors import Diagnostic, HpcgenError, Origin
from hpcgen.resolve.shell_text import SCHEDULER_VARIABLE
from hpcgen.schedulers import optional_part
from hpcgen.schedulers.reading import Dialect, Reading, Use
from hpcgen.schedulers.stated import Findings, nearest_option
from hpcgen.scripts import generated
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, STARTS_WORKERS, Constants, find_launches, resource_sets
from hpcgen.shell.scanner import Body
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.site import Site

DIALECTS: dict[str, Dialect] = {name: part.DIALECT for name in DESCRIPTORS if (part := optional_part(name, "reader"))}

_PREFIXES = [dialect.scheduler.prefix for dialect in DIALECTS.values()]
_LIKE_A_DIRECTIVE = re.compile(r"([#!$]{0,2})([A-Za-z]{3,8}):?[ \t]+--?[A-Za-z]")
_SUFFIXES = "|".join(["sh", "py", *(suffix for dialect in DIALECTS.values() for suffix in dialect.suffixes)])
_NAMES_A_PROGRAM = re.compile(rf"<|\s[^\s=-]*\.(?:{_SUFFIXES})\b|(?<!-[oeD])\s\./\S")
_OTHER_SCHEDULER = re.compile(r"^#(\$|COBALT|MSUB|PJM|OAR) +-", re.MULTILINE)


class Script:
    """Raises `HpcgenError` for a file that is no job script. `scheduler` settles a script that has both headers."""

    def __init__(self, content: bytes, file: str, scheduler: str | None = None) -> None:
        self.file = file
        self.findings = Findings(file)
        self.text = self._decode(content)
        self.lines = self.text.split("\n")
        whole = Body(self.text)
        self.is_generated = generated.is_generated(whole)
        self.body = Body(generated.users_lines(whole)) if self.is_generated else whole
        self.dialect = DIALECTS[self._choose_dialect(scheduler)]
        self.options, self.scheduler = self.dialect.options, self.dialect.scheduler
        self.header = self.dialect.read(self.lines, self.body.quoted, self.findings)
        # An array may hold a launch line for later.
        self.commands = sorted([*self.body.commands, *self.body.listed], key=lambda command: command.start)
        self.launches = list(find_launches(self.commands))
        self.constants = Constants(self.body)
        self.use = generated.use_of(whole, self.body) if self.is_generated else self._use()
        self.mentions = functools.cache(lambda pattern: bool(pattern.search(self.body.code)))
        """Whether a pattern occurs outside the comments."""

    def find(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Where the pattern occurs in text that may run."""
        return (found for found in pattern.finditer(self.body.code) if self.body.runs(found.start()))

    def is_host_file(self, word: str | None) -> bool:
        """Whether it names the scheduler's own list of the job's tasks."""
        name = self.dialect.host_file
        return bool(name) and (word or "").strip('"') in (f"${name}", f"${{{name}}}")

    def interpret(self, site: Site | None) -> Reading:
        return self.dialect.interpret(self.header, self.use, site)

    def _refuse(self, code: Code, message: str, remedy: str = "") -> HpcgenError:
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
            message = "the lines end in CRLF, so the scheduler refuses the job, or the job fails"
            line = text.count("\n", 0, text.index("\r\n")) + 1
            self.findings.error("encoding", line, message, "Save it with Unix line ends, or run dos2unix.")
        return text.replace("\r\n", "\n")

    def _choose_dialect(self, preferred: str | None) -> str:
        counts: Counter[str] = Counter()
        is_quoted = False
        for number, line in enumerate(self.lines, 1):
            names = [name for name, one in DIALECTS.items() if one.directive.match(line)] if "#" in line else []
            if number in self.body.quoted:
                is_quoted = is_quoted or bool(names)
            elif names:
                counts.update(names)
            elif found := _LIKE_A_DIRECTIVE.match(line):
                self._report_if_misspelt(number, found[1], found[2])
        # The user's lines in a generated script may hold another scheduler's directives.
        own = [name for name, one in DIALECTS.items() if self.is_generated and one.directive.match(self.lines[1])]
        if own:
            return own[0]
        if counts:
            return max(counts, key=lambda name: (name == preferred, counts[name], name))
        if is_quoted:
            message = "this script only writes job scripts: its directives are all inside quotes or here-documents"
            raise self._refuse("no-directives", message, "Give one of the scripts that it writes.")
        if other := _OTHER_SCHEDULER.search(self.text):
            raise self._refuse("no-directives", f"this is a script for another scheduler: it has #{other[1]} lines")
        raise self._refuse(
            "no-directives", f"this is not a job script: it has no {', '.join(_PREFIXES[:-1])} or {_PREFIXES[-1]} line"
        )

    def _report_if_misspelt(self, number: int, marks: str, word: str) -> None:
        if marks == "##" or (not marks and not word.isupper()):
            return
        for prefix in _PREFIXES:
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
        code = self.body.code
        counts = {0 if launch.per_node == "1" else self.constants.number(launch.total) for launch in self.launches}
        if STARTS_WORKERS.search(code) and counts == {None}:
            counts = {0}
        return Use(
            bool(NAMES_A_LAUNCHER.search(code)),
            counts.pop() if len(counts) == 1 else None,
            frozenset(SCHEDULER_VARIABLE.findall(code)),
            resource_sets=tuple(resource_sets(self.launches, self.constants)),
            body=self.body,
        )
