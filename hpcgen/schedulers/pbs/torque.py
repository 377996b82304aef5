"""Torque, which also writes `#PBS`: how to tell its scripts, and their headers in the words of PBS."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers import manual
from hpcgen.schedulers.pbs import options, values
from hpcgen.schedulers.pbs.header import legal_name
from hpcgen.schedulers.pbs.manual import MANUAL as PBS_MANUAL
from hpcgen.schedulers.pbs.manual import letters
from hpcgen.schedulers.pbs.values import Chunk
from hpcgen.schedulers.reading import Reading
from hpcgen.schedulers.stated import Header, Stated, count
from hpcgen.spec.arrays import Array, parse_array
from hpcgen.units import divide_up

VARIABLES = re.compile(r"\bPBS_(?:ARRAYID|NP|NUM_NODES|NUM_PPN|GPUFILE|VNODENUM|O_INITDIR|WALLTIME)\b")
OPTIONS = frozenset(f"-{letter}" for letter in options.TORQUE_FLAGS | options.TORQUE_WITH_VALUE)

_SIGNS = OPTIONS | {"-l nodes", "-l procs", "-l gpus", "-l feature", "-l naccesspolicy", "-W x"}
_GPU_MODES = ("exclusive_process", "exclusive_thread", "exclusive", "shared", "default", "reseterr")
_MEMORY = ("-l mem", "-l pmem", "-l vmem", "-l pvmem")
_REQUEST = ("-l nodes", "-l procs", "-l ncpus", "-l gpus", "-l ngpus", "-l feature", *_MEMORY)
_WHOLE_NODES = re.compile(r"-n$|(?:-l |-W x=)naccesspolicy[=:]singlejob$", re.IGNORECASE)
_NOT_FOR_PBS = ("-b", "-x", "-W x", "-l naccesspolicy")


class TorqueHeader(Header):
    """The header of a script that is written for Torque."""


def is_torque(stated: Sequence[Stated], code: str) -> bool:
    given = {one.option for one in stated}
    if given & {"-l select", "-l place", "-J"}:
        return False
    if given & _SIGNS:
        return True
    names_log = any(one.option in ("-o", "-e") and re.search(r"\$\{?PBS_JOB", one.text) for one in stated)
    return not given & {"-l ncpus", "-l ngpus"} and (names_log or bool(VARIABLES.search(code)))


def duration(text: str) -> int:
    """Torque also takes days."""
    if found := re.fullmatch(r"([0-9]{1,6}):([0-9]+:[0-9]+:[0-9]+)", text):
        return int(found[1]) * 86400 + values.duration(found[2])
    return values.duration(text)


def indices(text: str) -> Array:
    if not re.fullmatch(r"\[?[0-9][0-9,:-]*\]?(?:%[0-9]+)?", text):
        raise BadValue("it is not a list of indices", "Write it like `0-99`, `1,10,50-100` or `0-99%4`.")
    return parse_array(text)


class Nodes(NamedTuple):
    chunks: list[Chunk]
    gpu_modes: list[str]


def nodes(text: str) -> Nodes:
    """The chunks for `2:ppn=8:gpus=2:bigmem+login1`."""
    found = Nodes([], [])
    for part in text.partition("#")[0].split("+"):
        first, *words = part.removesuffix(":").split(":")
        if not re.fullmatch(r"[\w.-]+", first, re.ASCII):
            raise BadValue(f"`{first}` is neither a number of nodes nor a host", "Write it like `nodes=2:ppn=8`.")
        named = {} if first.isdecimal() else {"host": first}
        for name, equals, value in (word.partition("=") for word in words):
            if name in _GPU_MODES:
                found.gpu_modes.append(name)
            else:
                named["ngpus" if name == "gpus" else name] = value if equals else "True"
        ranks = count(named.pop("ppn")) if "ppn" in named else None
        counts = {"ncpus": str((ranks or 1) * count(named.pop("ncpus", "1")))}
        counts |= {"mpiprocs": str(ranks)} if ranks else {}
        chunk = Chunk(count(first) if first.isdecimal() else 1, counts | named)
        found.chunks.extend(values.select(str(chunk)))
    return found


def _dependency(text: str) -> str:
    """PBS has the same words for a job and for a whole array."""
    return re.sub(r"\b(after(?:ok|notok|any))array:", r"\1:", text)


MANUAL = manual.Manual(
    values={
        **{option: check for option, check in PBS_MANUAL.values.items() if option not in ("-o", "-e", "-W depend")},
        **dict.fromkeys(("-l walltime", "-l cput", "-l pcput"), duration),
        "-l nodes": nodes,
        "-l procs": count,
        "-l gpus": values.amount,
        "-t": indices,
        "-N": manual.written_like(r"\S+", "Leave the spaces out."),
        "-m": letters("[abefnp]+", "Use some of a, b, e and f, or n."),
    },
    unfit=[unfit for unfit in PBS_MANUAL.unfit if unfit.pattern in ("-I", "-z")],
    clashes=(),
    needs=(),
)


def refused_by_pbs(header: Header) -> Iterable[tuple[Stated, str]]:
    """What is right only on Torque, each with what PBS does."""
    faulty = {fault.places[0] for fault in PBS_MANUAL.unfit_in(header.directives) if "Torque" in fault.message}
    for place, stated in enumerate(header.stated):
        if stated.option in header.unreadable:
            continue
        if place in faulty or stated.option == "-W x" or not _suits_pbs(stated):
            yield stated, "refuses it"
        elif stated.option in ("-o", "-e") and "$" in stated.text:
            yield stated, "expands no variable in it"


def _suits_pbs(stated: Stated) -> bool:
    try:
        PBS_MANUAL.values.get(stated.option, str)(stated.text)
    except BadValue:
        return False
    return True


def translated(header: Header) -> Reading:
    """A reading of the same request in PBS's directives. -t, -d, -w and the logs are left to those who read them."""
    reading = Reading(TorqueHeader(header.findings))
    ours = reading.header
    ours.unreadable = header.unreadable
    whole = [one for one in header.stated if _WHOLE_NODES.match(str(one))]
    has_request = bool(whole or header.get("-l nodes", "-l procs", "-l gpus", "-l feature"))
    for stated in header.stated:
        if stated.option in header.unreadable or stated in whole or (has_request and stated.option in _REQUEST):
            continue
        if stated.option in _NOT_FOR_PBS:
            _note(reading, f"`{stated}` is left out, since only Torque or Moab takes it")
        elif str(stated) == "-r n" and header.get("-t"):
            _note(reading, "`-r n` is left out, since PBS refuses an array that it may not run again")
        else:
            ours.stated.append(stated._replace(value=_respelt(stated)))
    if has_request and header.unreadable.isdisjoint(_REQUEST):
        line = (header.get("-l nodes", "-l procs") or header.get(*_REQUEST) or whole[0]).line
        ours.stated += [Stated(option, value, line) for option, value, _ in _request(header, reading, bool(whole))]
    return reading


def _note(reading: Reading, text: str) -> None:
    reading.add([], note=text, remedy="See whether the new site needs something in its place.")


def _respelt(stated: Stated) -> str | None:
    match stated.option:
        case "-N" if not re.search(r"[${<]", stated.text):
            return legal_name(stated.text)
        case "-l walltime" | "-l cput" | "-l pcput" if stated.text.count(":") == 3:
            days, hours, rest = stated.text.split(":", 2)
            return f"{int(days) * 24 + int(hours)}:{rest}"
        case "-m":
            events = stated.text.replace("f", "ae")
            return "".join(letter for letter in "abe" if letter in events) or "n"
        case "-W depend":
            return _dependency(stated.text)
    return stated.value


def _request(header: Header, reading: Reading, takes_nodes: bool) -> list[Directive]:
    by_nodes, procs = header.get("-l nodes"), header.value("-l procs", count)
    cpus = header.value("-l ncpus", values.amount)
    chunks, modes = nodes(by_nodes.text if by_nodes else f"{procs}:ppn=1" if procs else "1")
    if by_nodes and procs and "ppn=" not in by_nodes.text and not chunks[1:]:
        chunks, modes = nodes(f"{by_nodes.text.removesuffix(':')}:ppn={divide_up(procs, chunks[0].copies)}")
    elif by_nodes and procs:
        _note(reading, f"`-l procs={procs}` is left out, since `{by_nodes}` counts the processors")
    hosts = sum(chunk.copies for chunk in chunks)
    for chunk in chunks:
        resources = chunk.resources
        if cpus and divide_up(cpus, hosts) > chunk.number("ncpus"):
            resources["ncpus"] = str(divide_up(cpus, hosts))
        each = header.value("-l gpus", values.amount)
        if gpus := each or divide_up(header.value("-l ngpus", values.amount) or 0, hosts):
            resources.setdefault("ngpus", str(gpus))
        features = header.value("-l feature", str) or ""
        resources |= dict.fromkeys(re.findall(r"[A-Za-z][\w.-]*", features, re.ASCII), "True")
    _share_memory(header, reading, chunks)
    if "exclusive_process" in modes:
        reading.gpu_mode = "exclusive_process"
        reading.add([], {"gpu.mode": reading.gpu_mode})
    takes_nodes = takes_nodes or bool(by_nodes and by_nodes.text.endswith("#excl"))
    place = ":".join(["scatter" if by_nodes else "free"] * (hosts > 1) + ["exclhost"] * takes_nodes)
    return [Directive("-l select", "+".join(map(str, chunks))), *[Directive("-l place", place)] * bool(place)]


def _share_memory(header: Header, reading: Reading, chunks: list[Chunk]) -> None:
    """mem is for the whole job, and pmem for each processor."""
    total, each, virtual_total, virtual_each = (header.value(option, values.size) or 0 for option in _MEMORY)
    if virtual := header.get("-l vmem", "-l pvmem"):
        fate = "is left out" if total or each else "became `memory`"
        _note(reading, f"`{virtual}` {fate}, so nothing limits the job's virtual memory")
    if not (total or each):
        total, each = virtual_total, virtual_each
    cpus = sum(chunk.copies * chunk.number("ncpus") for chunk in chunks)
    for chunk in chunks:
        if share := max(divide_up(total * chunk.number("ncpus"), cpus), each * chunk.number("ncpus")):
            chunk.resources.setdefault("mem", values.spell_size(share) if share >= values.MEGABYTE else str(share))
