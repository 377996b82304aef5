"""Which lines of a script bsub obeys: every `#BSUB`, to the end of the file."""

import os
import re
from collections.abc import Container, Sequence

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers.lsf import DESCRIPTOR, meaning, options, releases
from hpcgen.schedulers.lsf.manual import MANUAL
from hpcgen.schedulers.reading import Dialect, Options, Reading
from hpcgen.schedulers.stated import Findings, Header
from hpcgen.spec.profiles import Profile

# After a space, only an option tells a directive from a comment about directives.
_DIRECTIVE = re.compile(r"[ \t]*#(?:BSUB(?!\w)|([ \t]+)BSUB(?=[ \t]+-))")
_KNOWN = options.FLAGS | options.WITH_VALUE
_QUOTED_WORD = re.compile(r"""(?<!\S)(-[A-Za-z]{1,9})?("[^"]*"|'[^']*')""")
_TAKE_GLUED_VALUE = frozenset({"-q", "-J", "-P", "-G", "-R", "-o", "-e", "-u", "-m"})
# A common slip, with which bsub still takes the job.
_ADDRESS_AFTER_FLAG = re.compile(r"""^([ \t]+-(?:B|Ne?))[ \t]+["']?[\w.+-]+@[\w.-]+["']?(?!\S)""")
_ADDING_UP = frozenset({"-R", "-f", "-data", "-ext", "-extsched", "-alloc_flags"})


def read(lines: Sequence[str], quoted: Container[int], findings: Findings) -> Header:
    header = Header(findings)
    for number, line in enumerate(lines, 1):
        if number in header.lines or not (found := _DIRECTIVE.match(line)):
            continue
        pieces, last = [line[found.end() :]], number
        while pieces[-1].endswith("\\") and last < len(lines):
            pieces[-1:] = [pieces[-1][:-1], lines[last]]
            last += 1
            header.lines.add(last)
        text, addresses = _ADDRESS_AFTER_FLAG.subn(r"\1", "".join(pieces))
        header.add(number, text, _split)
        if addresses:
            message = "-N and -B take no address, so no mail goes to it, and bsub may ignore every later directive"
            findings.note("bad-directive", number, message, "Give the address with -u.")
        if number in quoted:
            message = "bsub obeys this line too, though it is inside a here-document or quotes"
            findings.error("nested-directive", number, message, "Print the line with `echo`, or keep it in a file.")
        elif found[1]:
            message = "a space after `#` need not turn a directive off, so this one is taken to count"
            findings.note("spaced-directive", number, message, "Write `#BSUB` to use it, or `##BSUB` to turn it off.")
    header.settle_repeats(adding_up=_ADDING_UP, first_wins={"-W"})
    header.report_unknown("bsub", _KNOWN, {}, "-h")
    header.hold_to(MANUAL)
    return header


def _split(text: str) -> list[Directive]:
    if found := re.match(r"\s*(--[\w-]+)", text):
        raise BadValue(f"bsub has no `{found[1]}`, so the job is refused", "Its options have one dash.")
    # A quote may touch the option before it, and the comment after it.
    spaced = _QUOTED_WORD.sub(r"\1 \2 ", text)
    directives = [_unglue(directive) for directive in options.split(spaced)]
    for directive in directives:
        options.require_length(directive)
    return directives


def _unglue(directive: Directive) -> Directive:
    """`-qnormal` is `-q normal`."""
    option = directive.option
    if option not in _KNOWN and directive.value is None and option[:2] in _TAKE_GLUED_VALUE:
        return Directive(option[:2], option[2:])
    return directive


def _check_site(reading: Reading, profile: Profile) -> None:
    meaning.check_site(reading, profile)
    header = reading.header
    reported = {found.origin.line for found in header.findings.all if found.code == "site-syntax" and found.origin}
    for place, problem in releases.too_new(header.directives, profile.site.lsf):
        if (line := header.stated[place].line) not in reported:
            header.findings.error("site-syntax", line, str(problem), problem.remedy)


DIALECT = Dialect(
    scheduler=DESCRIPTOR,
    directive=_DIRECTIVE,
    read=read,
    interpret=meaning.interpret,
    options=Options(
        name=["-J"],
        tasks=["-n"],
        environment=["-env"],
        warning=["-wa"],
        remarks=["-Jd"],
        free_text=["-J", "-o", "-oo", "-e", "-eo", "-u", "-Jd"],
        expanded=["-env", "-a", "-E", "-Ep"],
        requirements=["-R"],
    ),
    programs=["jsrun", "lrun", "blaunch", "bsub", "brequeue"],
    task_counts=["LSB_DJOB_NUMPROC"],
    default_shell="/bin/sh",
    without_log_folder="LSF mails the log or drops it",
    element_token=("%I", "%I"),  # elements share the job's id
    job_name=lambda file: re.sub(r"[^\w.-]", "_", os.path.splitext(file)[0]),  # LSF would use the script's text
    implied={("-ti", None): "after."},
    additions=meaning.additions,
    check_site=_check_site,
)
