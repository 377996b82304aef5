"""What the schedulers do alike."""

from __future__ import annotations

import re
import unicodedata

from hpcgen.model import Code, Plan

ENTER = '"${hpcgen_enter[@]}"'
"""Starts a bash that takes over the batch shell's stage code and runs the function named next."""

PACK = Code(("hpcgen_pack",), ("stage",))
HOLD_BACK = Code(("hpcgen_hold_back_gpus",), ("hold_back",))
TAKE_BACK = Code(("hpcgen_take_back_gpus",), ("hold_back",))


def find_gpus(plan: Plan) -> Code:
    """Sets hpcgen_gpus to the job's GPUs on the host where it runs."""
    if plan.vendor == "amd":
        return Code(("hpcgen_keep_one_filter", "hpcgen_find_gpus"), ("find_gpus", "amd", "bind_amd"))
    mps = plan.scheduler.given_mps(plan)
    return Code((*mps.lines, "hpcgen_find_gpus"), ("find_gpus", "nvidia", "smi", *mps.parts))


def file_stem(name: str) -> str:
    """A job's name as part of a file name, free of anything that a scheduler would read as a folder or a pattern."""
    name = unicodedata.normalize("NFC", name)  # macOS types an accent as a character of its own
    return re.sub(r"[^\w.+=,@-]+", "_", name).lstrip("-.").encode()[:160].decode(errors="ignore") or "job"
