"""The times and sizes that schedulers print of a job."""

import re
import time


def clock_seconds(text: str) -> int | None:
    """From [[DAYS-]HOURS:]MINUTES:SECONDS."""
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)", text)
    return (
        sum(int(part or 0) * unit for part, unit in zip(found.groups(), (86400, 3600, 60, 1), strict=True))
        if found
        else None
    )


def size_in_bytes(text: str) -> int | None:
    """From 12K, 12kb or 1.5 Gbytes. A scheduler that has measured nothing prints 0."""
    found = re.match(r"(\d+(?:\.\d+)?) ?([kmgt]?)", text.lower())
    return (found and round(float(found[1]) * 1024 ** " kmgt".index(found[2] or " "))) or None


def moment(text: str, form: str) -> int | None:
    """Seconds since 1970, from a local time."""
    try:
        return int(time.mktime(time.strptime(text, form)))
    except ValueError:
        return None
