"""Which lines of a script qsub obeys."""

import re
from collections.abc import Container, Iterator, Sequence

from hpcgen.errors import BadValue, nearest
from hpcgen.model import Directive
from hpcgen.schedulers.pbs import DESCRIPTOR, body_checks, logs, meaning, options, torque
from hpcgen.schedulers.pbs.header import legal_name
from hpcgen.schedulers.pbs.manual import MANUAL
from hpcgen.schedulers.reading import Dialect, Options
from hpcgen.schedulers.stated import MAX_DIRECTIVE_LENGTH, Findings, Header

_DIRECTIVE = re.compile(r"[ \t]*#PBS(?![^\s-])")
# qsub needs no space after the word, so it stumbles over `#PBS_O_WORKDIR` too.
_OBEYED = re.compile(r"[ \t]*#PBS(.*)")
_DEAD = re.compile(r"[ \t]*#PBS[ \t]*-")
_DISABLED = re.compile(r"[ \t]*#[ \t]+PBS[ \t]+-")
_UP_TO_COMMENT = re.compile(r"""(?:"[^"]*"|'[^']*'|\\.|[^"'\\])*?(?=\s#)""")
_KNOWN = frozenset(f"-{letter}" for letter in options.FLAGS | options.WITH_VALUE)
_RESOURCES = ("walltime", "select", "place", "ncpus", "ngpus", "nodes", "mpiprocs")
_NEAR_BUT_REAL = ("gpus", "procs", "cput", "nodect")


def read(lines: Sequence[str], quoted: Container[int], findings: Findings) -> Header:
    found = list(_directives(lines, quoted, findings))
    trial = Header(Findings(""))
    for numbers, text in found:
        trial.add(numbers[0], _without_comment(text), options.split)
    is_torque = torque.is_torque(trial.stated, "\n".join(line for line in lines if not line.lstrip().startswith("#")))
    header = (torque.TorqueHeader if is_torque else Header)(findings)
    for numbers, text in found:
        header.lines.update(numbers)
        header.add(numbers[0], bare := _without_comment(text), _split)
        if bare != text and not is_torque:
            message = "OpenPBS takes a comment after a directive for more options, and refuses the job"
            findings.error("trailing-comment", numbers[0], message, "Put it on a line of its own.")
    resources = {stated.option for stated in header.stated if stated.option.startswith("-l ")}
    header.settle_repeats(adding_up={"-W depend", "-W x"}, first_wins=() if is_torque else resources)
    _report_unknown(header)
    header.hold_to(torque.MANUAL if is_torque else MANUAL)
    if is_torque:
        header.expanded = {"-o", "-e"}
    if shell := header.get("-S"):
        header.shell = re.split("[@,]", shell.text)[0]
    return header


def _directives(lines: Sequence[str], quoted: Container[int], findings: Findings) -> Iterator[tuple[range, str]]:
    """Each with the lines that it takes up."""
    first_command = last = 0
    for number, line in enumerate(lines, 1):
        if number <= last:
            continue
        if not first_command and (found := _OBEYED.match(line)):
            pieces, last = [found[1]], number
            while pieces[-1].endswith("\\") and last < len(lines):
                pieces[-1:] = [pieces[-1][:-1], lines[last]]
                last += 1
            yield range(number, last + 1), "".join(pieces)
        elif not first_command and line.strip() and not line.lstrip().startswith(("#", ":")):
            first_command = number
        elif _DEAD.match(line) and number not in quoted:
            message = f"qsub stops reading at the command on line {first_command}, so it ignores this directive"
            findings.error("dead-directive", number, message, f"Move it above line {first_command}.")
        elif _DISABLED.match(line) and number not in quoted:
            remedy = "Write `#PBS` to use it, or `##PBS` to show that it is off."
            findings.note("spaced-directive", number, "with a space after `#`, qsub ignores this line", remedy)


def _without_comment(text: str) -> str:
    found = _UP_TO_COMMENT.match(text[:MAX_DIRECTIVE_LENGTH])
    return found[0] if found else text


def _split(text: str) -> list[Directive]:
    if re.match(r"\s*\w", text):
        raise BadValue("qsub takes any line that starts with #PBS for options", "Start a comment with `# PBS`.")
    found = options.split(text)
    for directive in found:
        if directive.value is None and directive.option in (*MANUAL.values, *torque.MANUAL.values):
            raise BadValue(f"`{directive}` needs a value", "Write it after an equals sign, with no space.")
    return found


def _report_unknown(header: Header) -> None:
    for option, _, line in header.stated:
        if option[:2] not in _KNOWN | torque.OPTIONS:
            message = f"qsub has no `{option}`, so the job is refused"
            header.findings.error("unknown-option", line, message, "See `man qsub` on the cluster.")
        elif option.startswith("-l ") and (guess := _slip_for(option[3:])):
            message = f"PBS has no resource `{option[3:]}`; unless the site adds it, the job is refused"
            header.findings.note("unknown-option", line, message, f"Did you mean `{guess}`?")


def _slip_for(resource: str) -> str | None:
    """A site may define any resource, so only a near miss is worth a word."""
    guess = "" if resource in (*_RESOURCES, *_NEAR_BUT_REAL) else nearest(resource, _RESOURCES)
    return guess if abs(len(guess) - len(resource)) < 2 else None


DIALECT = Dialect(
    scheduler=DESCRIPTOR,
    directive=_DIRECTIVE,
    read=read,
    interpret=meaning.interpret,
    options=Options(
        name=["-N"],
        nodes=["-l select", "-l nodes"],
        tasks=["-l select", "-l nodes", "-l procs"],
        cpus=["-l ncpus"],
        environment=["-v"],
        free_text=["-o", "-e", "-M"],
        addresses=["-q"],
    ),
    programs=["pbsdsh", "pbs_tmrsh", "qsub", "qstat", "qsig", "qdel"],
    task_counts=["PBS_NP"],
    default_shell="/bin/bash -l",
    without_log_folder="PBS loses the log or holds the job",
    element_token=(f"{re.escape(logs.INDEX)}|/$", logs.INDEX),  # in a folder, each has a log of its own
    job_name=legal_name,
    implied={("-z", None): ""},
    additions=meaning.additions,
    check_site=meaning.check_site,
    suffixes=["pbs", "qsub"],
    without_shebang="runs the script with your login shell, or that of -S",
    host_file="PBS_NODEFILE",
    check_body=body_checks.check,
)
