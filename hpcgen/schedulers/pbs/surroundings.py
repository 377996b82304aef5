"""What PBS and Torque give a script that other schedulers do not: its first folder, and variables."""

import os
import re
from collections.abc import Iterator

from hpcgen.schedulers.pbs import DESCRIPTOR, values
from hpcgen.schedulers.pbs.torque import TorqueHeader
from hpcgen.schedulers.pbs.values import Chunk
from hpcgen.schedulers.reading import Reading, StandIn, Use
from hpcgen.schedulers.stated import Header
from hpcgen.shell import quoting
from hpcgen.shell.commands import Command
from hpcgen.shell.scanner import Body

_ELSEWHERE = "[[ -v PBS_ENVIRONMENT ]] || "
_TO_SUBMISSION_FOLDER = re.compile(r'cd "?\$(?:PBS_O_WORKDIR|\{PBS_O_WORKDIR\})"?/?"?')
_NEEDS_NO_FOLDER = re.compile(
    r"(?:module (?!use)|ml |set |ulimit |umask |echo\b|date\b|hostname\b|export |unset |\w+=|conda activate [\w-]+$"
    r"|(?:source|\.) (?:activate [\w-]+$|\"?(?:/|~|\$\{?HOME)))"
)
_READS_FOLDER = re.compile(r"PWD|\*|`|\$\(")


def is_told_its_folder(header: Header) -> bool:
    return bool(header.get("-d", "-l wd", "-W sandbox"))


def commands_at_home(body: Body) -> Iterator[Command]:
    """Those before the script may have changed its folder."""
    for command in (one for one in body.commands if body.runs(one.start)):
        if command.program in ("cd", "pushd", "chdir"):
            return
        if not command.in_function:
            yield command


def add_folder(reading: Reading, body: Body | None) -> None:
    header = reading.header
    reading.starts_elsewhere = True
    if start := header.get("-d"):
        if os.path.normpath(start.text) != ".":
            reading.add([start], {"workdir": start.text}, fallback="keys")
    elif header.get("-W sandbox"):
        note = "PBS starts this job in a folder of its own, and other schedulers where it was submitted"
        reading.add([], {"workdir": "${PBS_JOBDIR:-.}"}, fallback="keys", at_home=("workdir",), note=note)
    elif body and not header.get("-l wd") and not (_leaves_home_at_once(body) and not header.get("-w")):
        note = "PBS starts a script in the home folder, so the job has `workdir: $HOME`"
        remedy = "Remove that to start where the job is submitted."
        reading.add([], {"workdir": "$HOME"}, fallback="keys", note=note, remedy=remedy)


def _leaves_home_at_once(body: Body) -> bool:
    for command in body.commands:
        text = " ".join(word.text for word in command.words)
        if _TO_SUBMISSION_FOLDER.fullmatch(text):
            return not command.nested and command.before in ("", ";") and command.after in ("", ";", "||", "&&")
        if command.redirections or not _NEEDS_NO_FOLDER.match(text) or _READS_FOLDER.search(text):
            return False
    return False


def add_variables(reading: Reading, chunk: Chunk, use: Use) -> None:
    """`chunk` is the one in which the script runs."""
    header = reading.header
    # PBS_JOBID has the server's name too, and an element's index.
    reading.unlike_twins.add("PBS_JOBID")
    elsewhere = {
        "PBS_JOBID": '"${HPCGEN_JOB_ID}[$HPCGEN_INDEX]"' if reading.array else "$HPCGEN_JOB_ID",
        "PBS_JOBNAME": "$HPCGEN_JOB_NAME",
        "PBS_O_WORKDIR": "$HPCGEN_SUBMIT_DIR",
        "PBS_O_HOME": "$HOME",
    }
    if reading.array:
        elsewhere |= {"PBS_ARRAY_INDEX": "$HPCGEN_INDEX", "PBS_ARRAY_ID": '"${HPCGEN_JOB_ID}[]"'}
    if not isinstance(header, TorqueHeader):
        elsewhere["NCPUS"] = str(chunk.number("ompthreads") or chunk.number("ncpus") * _span(reading, chunk) or 1)
    # A script that knows other schedulers too may tell them apart by these.
    if not all(map(DESCRIPTOR.variables.fullmatch, use.variables)):
        elsewhere = {name: value for name, value in elsewhere.items() if name == "NCPUS"}
    reading.stand_ins = {name: StandIn(f"{_ELSEWHERE}export {name}={value}") for name, value in elsewhere.items()}
    for name, text in (header.value("-v", values.variables) or {}).items():
        if text is not None and name.isidentifier() and name.isascii() and not name.startswith("hpcgen_"):
            reading.stand_ins[name] = StandIn(f"{_ELSEWHERE}export {name}={quoting.quote(text)}", always=True)
    if isinstance(header, TorqueHeader):
        _add_torques(reading, chunk)


def _span(reading: Reading, chunk: Chunk) -> int:
    """Given totals, NCPUS counts the CPUs of all nodes."""
    return 1 if reading.header.get("-l select") else chunk.copies


def _add_torques(reading: Reading, chunk: Chunk) -> None:
    """PBS has none of these either."""
    header = reading.header
    reading.twins = {"PBS_ARRAYID": "HPCGEN_INDEX", "PBS_NUM_NODES": "HPCGEN_NODES"}
    select = header.get("-l select")
    chunks = values.select(select.text) if select else [chunk]
    everywhere: dict[str, object] = {
        "PBS_NP": sum(one.copies * (one.number("ncpus") or 1) for one in chunks),
        "PBS_NUM_NODES": reading.nodes or (sum(one.copies for one in chunks) if chunks[1:] else None),
        "PBS_NUM_PPN": chunk.number("ncpus") or 1,
        "PBS_WALLTIME": reading.walltime,
    }
    for name, stated in (("PBS_O_INITDIR", header.get("-d")), ("PBS_O_WORKDIR", header.get("-w"))):
        if stated and (name == "PBS_O_INITDIR" or os.path.normpath(stated.text) != "."):
            start = "" if stated.text.startswith(("/", "~", "$")) else "$HPCGEN_SUBMIT_DIR/"
            everywhere[name] = start + quoting.quote_expanding(stated.text)
            reading.unlike_twins.add(name)
    reading.stand_ins |= {name: StandIn(f"export {name}={value}") for name, value in everywhere.items() if value}
    if reading.array:  # programs read it too
        reading.stand_ins["PBS_ARRAYID"] = StandIn("export PBS_ARRAYID=$HPCGEN_INDEX", always=True)
    else:  # the command line makes the array
        reading.stand_ins["PBS_ARRAYID"] = StandIn("export PBS_ARRAYID=${HPCGEN_INDEX:-${PBS_ARRAY_INDEX-}}")
