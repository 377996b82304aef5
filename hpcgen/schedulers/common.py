"""What the schedulers do alike."""

import re
import unicodedata


def file_stem(name: str) -> str:
    """A job's name as part of a file name, free of anything that a scheduler would read as a folder or a pattern."""
    name = unicodedata.normalize("NFC", name)  # macOS types an accent as a character of its own
    return re.sub(r"[^\w.+=,@-]+", "_", name).lstrip("-.").encode()[:160].decode(errors="ignore") or "job"
