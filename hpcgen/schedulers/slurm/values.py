"""The values of sbatch's options. Each function raises `BadValue` for what sbatch refuses."""

import re
from typing import NamedTuple

from hpcgen.errors import BadValue
from hpcgen.schedulers.stated import signal_name
from hpcgen.units import divide_up

_KILOBYTES_IN = {"k": 1, "": 1 << 10, "m": 1 << 10, "g": 1 << 20, "t": 1 << 30}
_MAIL_TYPE = re.compile(
    r"none|all|begin|end|fail|requeue|invalid_depend|stage_out|time_limit(?:_[589]0)?|array_tasks", re.IGNORECASE
)
_DEPENDENCY = re.compile(r"singleton|[0-9_]+|(?:after(?:any|burstbuffer|corr|notok|ok)?|expand)(?::[0-9_+*]+)+")
_MOMENT = re.compile(
    r"(?:[0-9 :./+t-]|now|today|tomorrow|midnight|elevenses|noon|fika|teatime|uts|[ap]m|z"
    r"|(?:second|minute|hour|day|week)s?)+",
    re.IGNORECASE,
)
_AFTER = {"afterok": "ok", "afternotok": "failed", "afterany": "any"}


def time_limit(text: str) -> int:
    """Seconds; 0 for no limit. Two numbers are minutes and seconds, unless days come first."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return 0
    if not (found := re.fullmatch(r"(?:([0-9]{1,6})-)?((?:[0-9]{1,9}:?){0,3})", text)) or not text:
        raise BadValue("it is not a time", "Write minutes, `HH:MM:SS` or `D-HH:MM:SS`.")
    numbers = [int(number) for number in found[2].split(":") if number]
    units = (3600, 60, 1) if found[1] or len(numbers) == 3 else (60, 1)
    return int(found[1] or 0) * 86400 + sum(number * unit for number, unit in zip(numbers, units, strict=False))


def moment(text: str) -> None:
    """Only the words are checked, since numbers may come in many forms."""
    if not text or not _MOMENT.fullmatch(text):
        raise BadValue("it is not a date or time", "Write it like `16:00`, `now+2hours` or `2030-01-31T08:00`.")


def megabytes(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,15})(?:([kmgt])b?)?", text.lower())):
        raise BadValue("it is not a size", "Write a whole number with K, M, G or T, like `1536M`.")
    return divide_up(int(found[1]) * _KILOBYTES_IN[found[2] or ""], 1024)


def node_count(text: str) -> tuple[int, bool]:
    """The fewest, and whether that leaves Slurm no choice."""
    if not (found := re.fullmatch(r"([0-9]{1,9})[kKmM]?(?:[-,:][0-9]{1,9}[kKmM]?)*", text)):
        raise BadValue("it is not a number of nodes", "Write a number, or a range like `2-4`.")
    return max(1, int(found[1])), bool(re.fullmatch(r"0*([1-9][0-9]*)(?:-\1)?", text))


class Gpus(NamedTuple):
    number: int
    model: str | None = None


def gpus(text: str) -> list[Gpus]:
    """The kinds in `2`, `a100:2` or `a100:1,v100`."""
    kinds = []
    for item in text.split(","):
        if re.fullmatch(r"[0-9]{1,9}", item):
            kinds.append(Gpus(int(item)))
        elif found := re.fullmatch(r"([\w.+-]+)(?:[:=]([0-9]{1,9}))?", item, re.ASCII):
            kinds.append(Gpus(int(found[2] or 1), found[1]))
        else:
            raise BadValue("it is not a number of GPUs", "Write it like `2` or `a100:2`.")
    return kinds


class Gres(NamedTuple):
    gpus: list[Gpus]
    of_gpus: str
    others: str


def gres(text: str) -> Gres:
    # From 23.11 on, `=` may stand before a count and a comma may end the list.
    typed = re.sub(r"=(?=[0-9]\w*(?:,|$))", ":", text).removesuffix(",")
    items = [item.removeprefix("gres:").removeprefix("gres/") for item in typed.split(",")]
    if not all(re.fullmatch(r"[\w.+/-]+(?::[\w.+-]+){0,3}", item, re.ASCII) for item in items):
        raise BadValue("it is not a list of resources", "Write it like `gpu:2` or `gpu:a100:2`.")
    ours = [item for item in items if item.partition(":")[0] == "gpu"]
    kinds = [kind for item in ours for kind in gpus(item.partition(":")[2] or "1")]
    return Gres(kinds, ",".join(ours), ",".join(item for item in items if item.partition(":")[0] != "gpu"))


def tres_per_task(text: str) -> tuple[int | None, list[Gpus]]:
    """The CPUs and GPUs in `cpu=4,gres/gpu:a100=1`. Releases differ in the rest, so nothing is refused."""
    cpus = re.search(r"(?:^|,)cpu[:=]([1-9][0-9]{0,8})(?=,|$)", text)
    kinds = re.findall(r"(?:^|,)gres[/:]gpu(?::([\w.+-]+))?[:=]([0-9]{1,9})(?=,|$)", text, re.ASCII)
    return int(cpus[1]) if cpus else None, [Gpus(int(number), model or None) for model, number in kinds]


def mail_types(text: str) -> set[str]:
    """sbatch passes over unknown words, as long as it knows one."""
    if not (known := {word.lower() for word in text.split(",") if _MAIL_TYPE.fullmatch(word)}):
        raise BadValue("it names no event", "Use BEGIN, END, FAIL or ALL.")
    return known - {"none"}


def signal(text: str) -> tuple[str, bool]:
    """The signal's name, and whether it goes to the batch shell rather than the steps."""
    if not (found := re.fullmatch(r"(?:([BR]{1,2}):)?(\w+)(?:@([0-9]{1,5}))?", text, re.IGNORECASE)):
        raise BadValue("it is not a signal and a time", "Write it like `B:USR1@300`.")
    if int(found[3] or 0) > 65535:
        raise BadValue("Slurm warns at most 65535 seconds ahead", "Give a shorter time.")
    return signal_name(found[2]), "B" in (found[1] or "").upper()


def dependency(text: str) -> dict[str, list[str]]:
    """The `after` keys; none if they cannot say it."""
    if text and not all(_DEPENDENCY.fullmatch(term.lower()) for term in re.split("[,?]", text)):
        raise BadValue("it is not a list of jobs to wait for", "Write it like `afterok:123`. Names do not work.")
    keys: dict[str, list[str]] = {}
    for term in text.split(","):
        kind, *ids = ("afterany", term) if term.isdigit() else term.split(":")
        if kind not in _AFTER or not all(map(str.isdigit, ids)):
            return {}
        keys.setdefault(f"after.{_AFTER[kind]}", []).extend(ids)
    return keys
