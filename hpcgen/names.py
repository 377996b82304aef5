"""Names that go into paths."""

import contextlib
import os
import pwd
import re
import unicodedata

from hpcgen.errors import BadValue


def file_stem(name: str) -> str:
    """A job's name as part of a file name, free of anything that a scheduler would read as a folder or a pattern."""
    name = unicodedata.normalize("NFC", name)  # macOS types an accent as a character of its own
    return re.sub(r"[^\w.+=,@-]+", "_", name).lstrip("-.").encode()[:160].decode(errors="ignore") or "job"


def user_name() -> str:
    """By user id, as schedulers find it: after `su`, $USER may be somebody else."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        raise BadValue(f"`%u` has no value, since the user {os.getuid()} has no name here", "Write it out.") from None


def known_patterns(log: str, name: str) -> dict[str, str]:
    """The values of those of a log's patterns that need no job id."""
    known = {"%x": name, "%%": "%", "%": "%"}
    with contextlib.suppress(BadValue):
        known |= {"%u": user_name()} if "%u" in log else {}
    return known
