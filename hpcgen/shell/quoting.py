"""Writing text into a bash script so that it stays text."""

import os
import re
from collections.abc import Container

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_@%+=:,./-]+")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# bsub reads directives to the end of the file, also inside quotes and here-documents, and it spools the
# script through a here-document of its own that ends at _USER_SCRIPT_.
_SCHEDULER_LINE = re.compile(r"^[ \t]*#[ \t]*BSUB|^_USER_SCRIPT_", re.MULTILINE)
_NAME = r"[A-Za-z_]\w*"
_IN_DEFAULT = r"[^{}\x00-\x1f\x7f-\x9f\u2028\u2029]"
_REFERENCE = re.compile(
    rf"\$(?:\$|(?P<brace>\{{)?(?P<name>{_NAME})"
    rf"(?(brace)(?:(?P<operator>:?-)(?P<default>(?:\$\{{{_NAME}\}}|{_IN_DEFAULT})*))?\}}))",
    re.ASCII,
)
_ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


def quote(text: str) -> str:
    """One shell word, on one line, whose value is the text."""
    if _PLAIN_WORD.fullmatch(text):
        return text
    if "\n" in text or _UNPRINTABLE.search(text):
        return "$'" + "".join(map(_escape, text)) + "'"
    if "'" in text and not re.search(r'[$`\\"!]', text):
        return f'"{text}"'
    return "'" + text.replace("'", "'\\''") + "'"


def _escape(character: str) -> str:
    if _UNPRINTABLE.match(character) and character not in _ESCAPES:
        return "".join(f"\\{byte:03o}" for byte in os.fsencode(character))
    return _ESCAPES.get(character, character)


def quote_lines(text: str) -> str:
    """One shell word whose value is the text, keeping its lines where no scheduler would misread them."""
    if "\n" not in text:
        return quote(text)
    if is_misread(text):
        return "\\\n".join(quote(line) for line in re.findall(r".*\n|.+", text))
    return "'" + text.replace("'", "'\\''") + "'"


def is_misread(text: str) -> bool:
    """Whether the text cannot stand in a script as it is."""
    return bool(_SCHEDULER_LINE.search(text) or _UNPRINTABLE.search(text))


def quote_expanding(text: str, optional: str = "") -> str:
    """One shell word in which only `$NAME`, `${NAME}`, `${NAME:-default}`, `$$` and a leading `~/` are live.

    The shell exits at a name that is unset, or empty at the start of a path, unless it has a default or is `optional`.
    """
    if text == "~" or text.startswith("~/"):
        text = "${HOME}" + text[1:]
    if "$" not in text:
        return quote(text)
    if not references(text):
        return quote(text.replace("$$", "$"))
    word, position = "", 0
    for found in _REFERENCE.finditer(text):
        word += _inside_double_quotes(text[position : found.start()]) + _expansion(found, optional)
        position = found.end()
    return f'"{word}{_inside_double_quotes(text[position:])}"'


def _expansion(found: re.Match[str], optional: str) -> str:
    if not (name := found["name"]):
        return "\\$"
    if found["operator"]:
        default = found["default"] and quote_expanding(found["default"], optional)
        if default.startswith("'"):  # between double quotes, that would be a letter
            default = f'"{_inside_double_quotes(found["default"].replace("$$", "$"))}"'
        return f"${{{name}{found['operator']}{default}}}"
    if name == optional:
        return f"${{{name}-}}"
    starts_path = not found.start() and found.string.startswith("/", found.end())
    return f"${{{name}{'' if name == 'PWD' else ':?' if starts_path else '?'}}}"


def _inside_double_quotes(text: str) -> str:
    if "\n" in text or _UNPRINTABLE.search(text):
        return f'"{quote(text)}"'
    return re.sub(r'[$`\\"]', r"\\\g<0>", text)


def references(text: str) -> list[str]:
    """The variables that `quote_expanding` leaves live."""
    found = _REFERENCE.finditer(text)
    return [name for one in found if one["name"] for name in (one["name"], *references(one["default"] or ""))]


def make_optional(text: str, unless: Container[str]) -> str:
    """The text with its variables written so that they may be unset, as they may in shell."""

    def rewrite(found: re.Match[str]) -> str:
        name = found["name"]
        return found[0] if not name or found["operator"] or name in unless else f"${{{name}-}}"

    return _REFERENCE.sub(rewrite, text)


def inert_expansion(text: str) -> str | None:
    """The first piece of the text that a shell would expand but `quote_expanding` does not."""
    rest = _REFERENCE.sub(lambda found: _REFERENCE.sub("", found["default"] or ""), text)
    found = re.search(r"\$\([^)\n]*\)?|\$\{[^}\n]*\}?|`[^`\n]+`", rest)
    return found[0] if found else None


def as_input(code: str, descriptor: str = "") -> str:
    """A redirection that feeds the text to a descriptor. It must be the last thing in its statement."""
    code = code.rstrip("\n")
    if is_misread(code):
        return f"{descriptor}<<<{quote_lines(code)}"
    end = "END_OF_SCRIPT"
    while end in code:
        end += "_"
    return f"{descriptor}<<'{end}'\n{code}\n{end}"


def comment(text: str) -> str:
    """Text for the middle of a comment. It must never be a comment's first word, which could be BSUB."""
    return _UNPRINTABLE.sub("?", text).replace("\n", " ").rstrip("\\")
