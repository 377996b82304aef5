"""Reading users' files, and finding the files that ship with hpcgen."""

import os
import sys
from pathlib import Path

from hpcgen.errors import Origin, refusal

MAX_FILE_BYTES = 4 << 20
STDIN = "<stdin>"
YAML_SUFFIXES = (".yaml", ".yml")

PACKAGE = Path(__file__).parent
TEMPLATES = PACKAGE / "templates"
PROFILES = PACKAGE / "profiles"


def display_name(path: str | os.PathLike[str]) -> str:
    return STDIN if path == "-" else os.fspath(path)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """The content of a file, or of standard input for `-`."""
    origin = Origin(display_name(path))
    try:
        if path == "-":
            content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
        else:
            with open(path, "rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise refusal(f"cannot read it: {error.strerror}", origin=origin, code="unreadable") from None
    if len(content) > MAX_FILE_BYTES:
        raise refusal(
            f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MB", origin=origin, code="unreadable"
        )
    return content
