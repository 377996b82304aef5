"""Where each of the script's functions is defined."""

import functools
import re

from hpcgen.files import TEMPLATES

_NAME = re.compile(r"hpcgen_\w+")
_COMMENT_LINE = re.compile(r"(?m)^ *#.*")


def names_in(code: str) -> list[str]:
    """The functions that it may call, among other names."""
    return _NAME.findall(_COMMENT_LINE.sub("", code))


@functools.cache
def plain_functions() -> dict[str, str]:
    """Those of templates/lib, each a paragraph with its comment."""
    files = (path.read_text(encoding="utf-8") for path in (TEMPLATES / "lib").glob("*.sh"))
    paragraphs = (paragraph.rstrip() + "\n" for text in files for paragraph in text.split("\n\n"))
    return {found[1]: text for text in paragraphs if (found := re.search(r"(?m)^(\w+)\(\) ", text))}


@functools.cache
def homes() -> dict[str, str]:
    """For each function that is a macro of the same name, its template. It is found without compiling any."""
    return {
        name: path.stem
        for path in TEMPLATES.glob("*.j2")
        for name in re.findall(r"\{% macro (hpcgen_\w+|launch)\(", path.read_text(encoding="utf-8"))
    }
