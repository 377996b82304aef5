"""Filling in a log's pattern as slurmstepd does. scontrol does it wrongly for arrays."""

import os
import re
from collections.abc import Mapping

_TOKEN = re.compile(r"%(\d*)(.)")
_NUMERIC = "AaJjbnrt"
_WIDEST = 10
_NO_INDEX = 4294967294
# In the order of their coming, from 24.11 to 25.11. An older Slurm leaves them in the name.
_RECENT = "brS"


def log_path(row: Mapping[str, str], stream: str) -> str | None:
    """The path for STDOUT or STDERR of a row with squeue's fields; None if it has none, or the row does not tell."""
    pattern, folder = row.get(stream, ""), row["WorkDir"]
    number, _, index = row["JobArrayID"].partition("_")
    if index.startswith("[") or pattern in ("", "N/A") or (pattern, stream) == ("(null)", "STDERR"):
        return None
    # squeue puts the folder before the default name itself, so a % in that folder is no pattern.
    defaults = [f"{folder}/slurm-{name}.out" for name in (row["JobID"], "%j", "%A_%a")]
    if pattern in ("(null)", *defaults):
        pattern = "slurm-%A_%a.out" if index else "slurm-%j.out"
    if "\\" in pattern:  # it turns the patterns off
        return os.path.join(folder, without_escapes(pattern))
    values = _values(row, number if index else row["JobID"], int(index or _NO_INDEX))
    names = [_filled(pattern, values, unknown=_RECENT[known:]) for known in range(len(_RECENT), -1, -1)]
    paths = [name and os.path.join(folder, name) for name in dict.fromkeys(names)]
    return next((path for path in paths if path and paths[1:] and os.path.exists(path)), paths[0])


def without_escapes(pattern: str) -> str:
    return re.sub(r"\\(\\?)", r"\1", pattern)


def _values(row: Mapping[str, str], array: str, index: int) -> dict[str, str]:
    host = row.get("BatchHost", "")
    return {
        "%": "%",
        "A": array,
        "a": str(index),
        "b": str(index % 10),
        "J": row["JobID"],
        "j": row["JobID"],
        "N": "" if host in ("n/a", "(null)") else host,
        "n": "0",
        "r": row.get("RestartCnt", ""),
        "S": row.get("Sluid", ""),
        "s": "batch",
        "t": "0",
        "u": row["UserName"],
        "x": row["Name"],
    }


def _filled(pattern: str, values: Mapping[str, str], unknown: str) -> str | None:
    known = {letter: value for letter, value in values.items() if letter not in unknown}
    if any(known.get(letter) == "" for _, letter in _TOKEN.findall(pattern)):
        return None

    def fill(token: re.Match[str]) -> str:
        width = min(int(token[1] or 0), _WIDEST) if token[2] in _NUMERIC else 0
        return known[token[2]].zfill(width) if token[2] in known else token[0]

    return _TOKEN.sub(fill, pattern)
