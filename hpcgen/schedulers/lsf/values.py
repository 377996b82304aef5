"""The values of bsub's options. Each function raises `BadValue` for what bsub refuses."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

from hpcgen.errors import BadValue, did_you_mean
from hpcgen.schedulers.lsf.gpus import MIG_SLICES
from hpcgen.schedulers.lsf.header import KILOBYTES_IN
from hpcgen.spec.arrays import Array, parse_array

_YES_OR_NO = "yes|no|y|n"
_GPU_KEYS = {
    "num": r"[0-9]{1,6}(?:/host|/task)?",
    "mode": "shared|exclusive_process",
    "mps": r"no|n|(?:yes|y|per_socket|per_gpu)(?:,shared?|,nocvd)*",
    "gvendor": "amd|nvidia",
    "gmodel": r"\S+",
    "gmem": r"[0-9]{1,12}(?:\.[0-9]{1,9})?(?:[kmgt]b?)?",
    "gtile": r"'?!'?|[1-9][0-9]{0,5}",
    "mig": "|".join(sorted(MIG_SLICES)),
} | dict.fromkeys(("j_exclusive", "aff", "block", "gpack", "nvlink", "glink"), _YES_OR_NO)
_AFTER = {"done": "ok", "exit": "failed", "ended": "any"}


def run_limit(text: str) -> int:
    """Seconds, before LSF scales them to the speed of any host that follows a `/`."""
    if clock := re.fullmatch(r"([0-9]{1,6}):([0-9]{1,2}):([0-9]{1,2})", text):
        hours, minutes = divmod(int(clock[1]) * 60 + int(clock[2]) + bool(int(clock[3])), 60)
        raise BadValue("LSF takes no seconds", f"Write `{hours}:{minutes:02}`.")
    if not (found := re.fullmatch(r"(?:([0-9]{1,6}):)?([0-9]{1,9})(?:/[\w.-]+)?", text)):
        raise BadValue("it is not a time", "Write minutes, or `HH:MM`.")
    return (int(found[1] or 0) * 60 + int(found[2])) * 60


def moment(text: str) -> None:
    """A time of day, after as much of the date as is given."""
    fields = text.split(":")[::-1]
    bounds = ((0, 59), (0, 23), (1, 31), (1, 12), (1970, 9999))
    is_numbers = re.fullmatch(r"[0-9]{1,4}(?::[0-9]{1,4}){1,4}", text)
    if not is_numbers or not all(low <= int(field) <= high for field, (low, high) in zip(fields, bounds, strict=False)):
        raise BadValue("it is not a date and time", "Write `[[[YEAR:]MONTH:]DAY:]HOUR:MINUTE`. A time limit is -W.")


def slots(text: str) -> tuple[int, bool]:
    """The fewest, and whether that leaves LSF no choice."""
    found = re.fullmatch(r"0*([1-9][0-9]{0,8})(?:, ?0*([1-9][0-9]{0,8}))?", text.strip())
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise BadValue("it is not a number of slots", "Write a number, or `MIN,MAX`.")
    return int(found[1]), found[2] in (None, found[1])


class Amount(NamedTuple):
    """Memory as typed. Sites differ in what it means without a unit, and without a scope."""

    number: Decimal
    unit: str | None
    scope: str | None

    def megabytes(self, site_unit: str | None) -> int | None:
        unit = self.unit or site_unit
        return math.ceil(self.number * KILOBYTES_IN[unit] / 1024) if unit else None


def amount(text: str) -> Amount:
    found = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]{0,9})?) ?(?:([KMGTPEZ])B?)?!?(?:/(HOST|TASK|JOB))?", text.strip().upper()
    )
    if not found:
        raise BadValue(f"`{text}` is not a size", "Write it like `4GB` or `500MB`.")
    scope = found[3] and found[3].lower().replace("task", "slot")
    return Amount(Decimal(found[1]), found[2] and f"{found[2]}B", scope)


def gpu_keys(text: str) -> dict[str, str]:
    """The keys of `-gpu`; none for `-`, which takes the site's."""
    keys: dict[str, str] = {}
    for term in filter(None, map(str.strip, text.split(":"))) if text.strip() != "-" else ():
        key, _, value = (piece.strip() for piece in term.partition("="))
        if key not in _GPU_KEYS:
            remedy = did_you_mean(key, _GPU_KEYS) or "Write it like `num=1:mode=shared`."
            raise BadValue(f"`{key}` is not a key", remedy)
        if not re.fullmatch(_GPU_KEYS[key], value, re.IGNORECASE):
            choices = _GPU_KEYS[key].split("|")
            remedy = f"Use {' or '.join(choices[:2])}." if all(map(str.isidentifier, choices)) else "Correct it."
            raise BadValue(f"`{value}` is not a value of {key}", remedy + " Keys are joined by `:`." * ("=" in value))
        keys[key] = value if key == "gmodel" else {"y": "yes", "n": "no"}.get(value.lower(), value.lower())
    return keys


def job_name(text: str) -> tuple[str, Array | None]:
    if "[" not in text and "]" not in text:
        return text, None
    if not (found := re.fullmatch(r"([^\[\]]*)\[([^\[\]%]+)\](%[0-9]+)?", text)):
        raise BadValue("LSF reads brackets in a name as an array", "Write it like `name[1-10]%2`, or remove them.")
    array = parse_array(found[2] + (found[3] or ""))
    if not array.spans or array.first == 0:
        raise BadValue("LSF's array indices start at 1", "Count from 1, and subtract 1 in the script.")
    return found[1], array


def dependency(text: str) -> dict[str, list[str]]:
    """The `after` keys; none if they cannot say it."""
    keys: dict[str, list[str]] = {}
    for term in re.sub(r"ended\(([0-9]+)\)&&!done\(\1\)", r"exit(\1)", text.replace(" ", "")).split("&&"):
        if not (found := re.fullmatch(r"(done|exit|ended)\(([0-9]+)\)|([0-9]+)", term)):
            return {}
        keys.setdefault(f"after.{_AFTER[found[1] or 'done']}", []).append(found[2] or found[3])
    return keys
