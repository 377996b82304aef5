"""The values of qsub's options. Each function raises `BadValue` for what qsub refuses."""

import re
from typing import NamedTuple

from hpcgen.errors import BadValue
from hpcgen.schedulers.pbs.header import MAX_NAME
from hpcgen.schedulers.stated import count
from hpcgen.spec.arrays import Array, parse_array
from hpcgen.units import divide_up

MEGABYTE = 1 << 20
CHUNK_COUNTS = ("ncpus", "mpiprocs", "ompthreads", "ngpus")

_ARRANGEMENTS = ("free", "pack", "scatter", "vscatter")
_SHARINGS = ("excl", "exclhost", "shared")
_JOB_WIDE = ("walltime", "cput", "pcput", "pmem", "pvmem", "place", "select", "nodes", "file", "nice")
_DEPENDENCY = re.compile(
    r"(?:(?:after|before)(?:ok|notok|any)?|runone)(?::[0-9]+(?:\[\])?(?:\.[\w.-]+)?(?:@[\w.-]+)?)+|on:[0-9]+", re.ASCII
)
_AFTER = {"afterok": "ok", "afternotok": "failed", "afterany": "any"}
_VARIABLE = re.compile(r"""\s*([^\s=,]+)(?:=((?:"[^"]*"|'[^']*'|\\.|[^,])*))?(?:,|$)""")


def duration(text: str) -> int:
    """Seconds. The last number is always seconds."""
    if not (found := re.fullmatch(r"((?:[0-9]{1,9}:){0,2}[0-9]{1,9})(?:\.([0-9]?)[0-9]*)?", text)):
        raise BadValue("it is not a time", "Write `HH:MM:SS`, with as many hours as it takes.")
    numbers = reversed(found[1].split(":"))
    whole = sum(int(number) * unit for number, unit in zip(numbers, (1, 60, 3600), strict=False))
    return whole + ((found[2] or "0") >= "5")


def size(text: str) -> int:
    """Bytes."""
    if not (found := re.fullmatch(r"\+?([0-9]{1,18})([kmgtp]?)([bw]?)", text.lower())):
        raise BadValue(f"`{text}` is not a size", "Write a whole number with kb, mb, gb or tb, like `1536mb`.")
    return (int(found[1]) << 10 * " kmgtp".index(found[2] or " ")) * (8 if found[3] == "w" else 1)


def spell_size(amount: int) -> str:
    megabytes = divide_up(amount, MEGABYTE)
    return f"{megabytes}mb" if megabytes % 1024 else f"{megabytes // 1024}gb"


def amount(text: str) -> int:
    return count(text, 0)


class Chunk(NamedTuple):
    copies: int
    resources: dict[str, str]

    def number(self, name: str) -> int:
        """Zero if it is not stated."""
        return (size if name == "mem" else amount)(self.resources.get(name, "0"))

    def __str__(self) -> str:
        return ":".join([str(self.copies), *map("=".join, self.resources.items())])


def select(text: str) -> list[Chunk]:
    return [_chunk(part) for part in text.split("+")]


def _chunk(text: str) -> Chunk:
    items = text.removesuffix(":").split(":")
    chunk = Chunk(1 if "=" in items[0] else count(items.pop(0)), {})
    for item in items:
        name, _, value = item.partition("=")
        if not value or not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
            raise BadValue(f"`{item}` is not NAME=VALUE", "Write it like `select=2:ncpus=8:mem=16gb`.")
        if name in _JOB_WIDE:
            raise BadValue(f"{name} is for the whole job, not for a chunk", f"Give it a `-l {name}=` of its own.")
        if name in chunk.resources:
            raise BadValue(f"a chunk has {name} twice", "Keep one of the two.")
        if name in (*CHUNK_COUNTS, "mem", "vmem"):
            (amount if name in CHUNK_COUNTS else size)(value)
        chunk.resources[name] = value
    return chunk


class Place(NamedTuple):
    arrangement: str = ""
    sharing: str = ""
    group: str = ""


def place(text: str) -> Place:
    words = text.lower().split(":")
    kinds = [[word for word in words if word in known] for known in (_ARRANGEMENTS, _SHARINGS)]
    kinds.append([word for word in words if re.fullmatch("group=.+", word)])
    if sum(map(len, kinds)) < len(words) or any(kind[1:] for kind in kinds):
        remedy = f"Give one of {', '.join(_ARRANGEMENTS)}, and then perhaps one of {', '.join(_SHARINGS)}."
        raise BadValue("it is not a placement", remedy)
    return Place(*map("".join, kinds))


def name(text: str) -> None:
    if not re.fullmatch(r"[\w.+-]+", text, re.ASCII):
        raise BadValue("a name has only letters, digits and _ . + -", "Leave the other characters out.")
    if len(text) > MAX_NAME:
        raise BadValue(f"a name has at most {MAX_NAME} characters", "Shorten it.")


def log_path(text: str) -> str:
    """Without its host."""
    if not text or not text.isascii():
        raise BadValue("a log's path must be plain ASCII", "Choose another name.")
    if ":" not in text:
        return text
    if not (found := re.fullmatch(r"(?:[\w.-]+(?=:/)|localhost|[\w-]+\.[\w.-]+):(.+)", text)):
        raise BadValue("qsub takes what is before a colon for a host", "Leave the colon out, or write `HOST:/path`.")
    return found[1]


def array(text: str) -> Array:
    if not (found := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})(?::[0-9]+)?(?:%[0-9]+)?", text)):
        raise BadValue("PBS takes one range of indices", "Write it like `0-99`, `0-20:5` or `0-99%4`.")
    if int(found[1]) >= int(found[2]):
        raise BadValue("a range must end above its start", "For the one index 7, write `7-8:2`.")
    return parse_array(text)


def is_dependency(text: str) -> bool:
    return all(map(_DEPENDENCY.fullmatch, text.split(",")))


def dependency(text: str) -> dict[str, list[str]]:
    """The `after` keys; none if they cannot say it."""
    if not is_dependency(text):
        remedy = "Write it like `afterok:123.server`. Names and an array's elements do not work."
        raise BadValue("it is not a list of jobs to wait for", remedy)
    keys: dict[str, list[str]] = {}
    for kind, *ids in (term.split(":") for term in text.split(",")):
        if kind not in _AFTER:
            return {}
        keys.setdefault(f"after.{_AFTER[kind]}", []).extend(ids)
    return keys


def variables(text: str) -> dict[str, str | None]:
    """None for one that comes from the submitter."""
    found: dict[str, str | None] = {}
    for item in _VARIABLE.finditer(text):
        if item[2] is None and not item[1].isidentifier():
            raise BadValue(f"`{item[1]}` is not a variable", """For a comma in a value, write `-v "A='1,2'"`.""")
        found[item[1]] = item[2] and re.sub(r""""([^"]*)"|'([^']*)'|\\(.)""", r"\1\2\3", item[2])
    return found
