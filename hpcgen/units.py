"""Sizes, times and number lists, as users write them and as messages show them."""

import functools
import itertools
import math
import re
from collections.abc import Iterable
from decimal import Decimal

from hpcgen.errors import BadValue

MAX_LISTED_NUMBER = 1 << 16

_NUMBER = r"(?:\d{1,15}(?:\.\d{0,15})?|\.\d{1,15})"
_SECONDS_IN = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME_TERM = rf"({_NUMBER}) *(w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?) *"
_MEGABYTES_IN = {"k": Decimal(1) / 1024, "m": Decimal(1), "g": Decimal(1024), "t": Decimal(1024**2)}


@functools.lru_cache(maxsize=64)
def parse_duration(text: str) -> int:
    """Seconds in `90m`, `1.5h`, `2h30m`, `02:30:00` or `1-12:00:00`, rounded up."""
    spelling = text.strip().lower()
    if clock := re.fullmatch(r"(?:(\d{1,6})-)?(\d{1,9}):([0-5]?\d):([0-5]?\d)", spelling):
        days, hours, minutes, rest = (int(part or 0) for part in clock.groups())
        seconds = ((days * 24 + hours) * 60 + minutes) * 60 + rest
    elif re.fullmatch(rf"(?:{_TIME_TERM})+", spelling):
        terms = re.findall(_TIME_TERM, spelling)
        seconds = math.ceil(sum(Decimal(amount) * _SECONDS_IN[unit[0]] for amount, unit in terms))
    elif pair := re.fullmatch(r"(\d{1,9}):([0-5]\d)", spelling):
        as_minutes = int(pair[1]) * 60 + int(pair[2])
        raise BadValue(
            f"`{text}` means hours and minutes to some schedulers, but minutes and seconds to others",
            f"Write `{format_duration(as_minutes * 60)}` or `{format_duration(as_minutes)}`.",
        )
    elif re.fullmatch(_NUMBER, spelling):
        raise BadValue(f"`{text}` has no unit", f"Write `{spelling}s`, `{spelling}m` or `{spelling}h`.")
    else:
        raise BadValue(f"`{text}` is not a time", "Write it like `90m`, `2h30m`, `2d`, `02:30:00` or `1-12:00:00`.")
    if not seconds:
        raise BadValue("a time must be longer than zero", "Leave the key out to take the default.")
    return seconds


def format_duration(seconds: int) -> str:
    """The spelling that `parse_duration` reads back: `2h30m`."""
    days, rest = divmod(seconds, 86400) if seconds > 2 * 86400 else (0, seconds)
    parts = zip((days, rest // 3600, rest // 60 % 60, rest % 60), "dhms", strict=True)
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount) or "0s"


@functools.lru_cache(maxsize=64)
def parse_size(text: str) -> int:
    """Megabytes in `64GB`, `64 gb`, `1.5T` or `512MiB`, rounded up. Every unit is a power of 1024."""
    spelling = text.strip().lower()
    if re.fullmatch(_NUMBER, spelling):
        raise BadValue(f"`{text}` has no unit", f"Write `{spelling}GB` or `{spelling}MB`.")
    size = re.fullmatch(rf"({_NUMBER}) *([kmgt])(?:i?b|i)?", spelling)
    if not size:
        raise BadValue(f"`{text}` is not a size", "Write it like `64GB` or `500MB`.")
    megabytes = math.ceil(Decimal(size[1]) * _MEGABYTES_IN[size[2]])
    if not megabytes:
        raise BadValue("a size must be above zero", "Leave the key out to take the default.")
    return megabytes


def format_size(megabytes: int) -> str:
    """The exact amount, in GB where that is a whole number."""
    return f"{megabytes // 1024}GB" if megabytes and megabytes % 1024 == 0 else f"{megabytes}MB"


def parse_ids(text: str) -> tuple[int, ...]:
    """The sorted numbers in a Linux CPU list such as `0-3,8`."""
    numbers: set[int] = set()
    for part in filter(None, text.replace(" ", "").strip().split(",")):
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < MAX_LISTED_NUMBER:
            raise BadValue(f"`{text}` is not a list of numbers", "Write it like `0-3,8`.")
        numbers.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(numbers))


def format_ids(numbers: Iterable[int]) -> str:
    """The Linux CPU list for the numbers."""
    runs = itertools.groupby(enumerate(sorted(set(numbers))), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def divide_up(amount: int, parts: int) -> int:
    return -(-amount // parts)
