"""-W depend=."""

import re

from .site import SERVER

MET, PENDING, NEVER = "met", "pending", "never"
_CONDITION = re.compile(r"(after(?:ok|notok|any)?)((?::\d+(?:\[\])?(?:\.[\w.-]+)?(?:@[\w.-]+)?)+)")


def parse_dependencies(text):
    """Pairs of a kind and a job's full id; None if the text is illegal."""
    pairs = []
    for condition in text.split(","):
        if not (found := _CONDITION.fullmatch(condition)):
            return None
        for job in found[2][1:].split(":"):
            name = job.partition("@")[0]
            pairs.append((found[1], name if "." in name else f"{name}.{SERVER}"))
    return pairs


def show_dependencies(pairs):
    kinds = dict.fromkeys(kind for kind, _ in pairs)
    return ",".join(kind + "".join(f":{job}@{SERVER}" for each, job in pairs if each == kind) for kind in kinds)


def verdict(kind, parent):
    """For a dependency that was made before the parent ended."""
    if parent is None or parent.is_orphan:
        return NEVER
    if kind == "after":
        return MET if parent.started else PENDING
    # A parent that was deleted before it ran tells its children nothing.
    if parent.state != "F" or parent.exit_status is None:
        return PENDING
    return _by_status(kind, parent.exit_status)


def is_met_in_history(kind, parent):
    """A parent that ended without running counts as a success."""
    return parent.state == "F" and _by_status(kind, parent.exit_status or 0) == MET


def _by_status(kind, status):
    return MET if kind in ("after", "afterany") or (kind == "afterok") == (status == 0) else NEVER
