"""LSF's `-R` strings. Repeats of the option merge only in part, so a script gets exactly one."""

import re
from collections import deque

from hpcgen.errors import BadValue, Report
from hpcgen.model import Directive

SECTIONS = ("select", "order", "rusage", "span", "same", "cu", "affinity", "stripe")
_SECTION = re.compile(r"\b([A-Za-z_]+)\s*\[([^\[\]]*)\]")


def is_compound(text: str) -> bool:
    """Whether the string gives different requirements to different slots, or alternatives, in braces."""
    return "{" in text


def sections(text: str) -> list[tuple[str, str]]:
    """Each `name[content]` in the string. Text outside any section is a selection."""
    bare = " ".join(_SECTION.sub(" ", text).split())
    if "[" in bare or "]" in bare:
        raise BadValue(f"the brackets in `{text}` do not pair up")
    found = [(name, content.strip()) for name, content in _SECTION.findall(text)]
    return [("select", bare), *found] if bare.strip(" ,:&") else found


def usage(content: str) -> dict[str, str]:
    """The resources in an `rusage` section, each with its text."""
    terms = (term.strip() for term in re.split(r",|:(?!\s*(?:duration|decay|threshold))", content))
    return {term.partition("=")[0].strip(): term for term in terms if term}


def join(found: list[tuple[str, str]]) -> str:
    """One string for the sections. Selections all hold; otherwise the later section or resource wins."""
    selections = list(dict.fromkeys(content for name, content in found if name == "select" and content))
    merged = {name: content for name, content in found if content}
    if len(selections) > 1:
        merged["select"] = " && ".join(f"({part})" if "||" in part else part for part in selections)
    reservations = [content for name, content in found if name == "rusage" and content]
    if len(reservations) > 1:
        if any("||" in content for content in reservations):
            raise BadValue("an rusage with `||` cannot be merged with another", "Write the whole request in one.")
        merged["rusage"] = ",".join({k: v for content in reservations for k, v in usage(content).items()}.values())
    names = sorted(merged, key=lambda name: SECTIONS.index(name) if name in SECTIONS else len(SECTIONS))
    return " ".join(f"{name}[{merged[name]}]" for name in names)


def merge(rivals: list[Directive], report: Report) -> Directive:
    """One -R for several. One with braces replaces those before it."""
    found: deque[tuple[str, str]] = deque()
    compound = None
    for rival in rivals:
        with report.at("conflict", rival.key):
            if compound:
                remedy = "Write the whole of it in one."
                raise BadValue("a requirement with braces cannot be merged with another", remedy)
            if is_compound(rival.value or ""):
                compound = rival
            elif not rival.value:
                found.clear()
            else:
                own = sections(rival.value)
                if len(own) > len(_SECTION.findall(rival.value)):  # a bare selection comes first
                    found.appendleft(own.pop(0))
                found += own
    # Only two reservations can be at odds.
    with report.at("conflict", next((rival.key for rival in reversed(rivals) if "rusage" in (rival.value or "")), "")):
        return compound or rivals[-1]._replace(value=join([*found]))
    return rivals[0]
