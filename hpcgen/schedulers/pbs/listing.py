"""What `qstat -f` and `pbsnodes` print, as rows with dotted keys like `Resource_List.walltime`."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from hpcgen.schedulers.commands import Answer, ask

Row = dict[str, str]

_HEADING = re.compile(r"^(?:(?:Job Id|Queue|Server): *)?(\S+)\n(?= {4})", re.MULTILINE)
_ATTRIBUTE = re.compile(r"^ {4,5}([\w.-]+) = (.*)", re.MULTILINE)
_VARIABLE = re.compile(r"(\w+)=((?:\\.|[^,\\])*)")


def listed(words: list[str], section: str, names: list[str] | None = None) -> tuple[dict[str, Row], Answer]:
    """Reads the text where the JSON fails: one odd variable spoils it, and with -x it may hold only the first job."""
    answer = ask([*words, "-F", "json", *(names or ())])
    if answer.status is None:
        raise answer.failure()
    rows = from_json(answer.stdout, section)
    if rows is not None and _numbers(names or ()) <= _numbers([*rows, *answer.stderr.split()]):
        return rows, answer
    answer = ask([*words, *(names or ())])
    return from_text(answer.stdout), answer


def _numbers(names: Iterable[str]) -> set[str]:
    return {re.split(r"[.\[]", name)[0] for name in names}


def from_json(text: str, section: str) -> dict[str, Row] | None:
    # Sites print banners around it.
    if not (start := re.search(r'\{\s*"timestamp"', text)):
        return None
    try:
        listing = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode(text, start.start())[0]
    except ValueError:
        return None
    return {name: dict(_flat(row)) for name, row in listing.get(section, {}).items()}


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        yield from _flat(value, f"{key}.") if isinstance(value, dict) else [(prefix + key, str(value))]


def from_text(text: str) -> dict[str, Row]:
    _, *parts = _HEADING.split(text.replace("\n\t", ""))  # which is how long lines are folded
    rows = {name: dict(_ATTRIBUTE.findall(body)) for name, body in zip(parts[::2], parts[1::2], strict=True)}
    for row in rows.values():
        for name, value in _VARIABLE.findall(row.pop("Variable_List", "")):
            row[f"Variable_List.{name}"] = re.sub(r"\\(.)", r"\1", value)
    return rows
