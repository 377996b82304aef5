"""How the query commands print attributes."""

import json
import re
import time

from .site import SERVER, VERSION

_WIDTH = 79
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_json(section, records):
    """The section is left out if it has no records."""
    document = {"timestamp": int(time.time()), "pbs_version": VERSION, "pbs_server": SERVER}
    if records:
        document[section] = {name: _nested(attributes) for name, attributes in records.items()}
    return _dump(document, 1)


def _nested(attributes):
    nested = {}
    for key, value in attributes.items():
        group, dot, name = key.partition(".")
        if dot:
            nested.setdefault(group, {})[name] = _typed(value)
        else:
            nested[key] = value if key == "Job_Name" else _typed(value)
    return nested


def _typed(value):
    """Text that looks like a number becomes one, so 005 is 5."""
    if isinstance(value, dict):
        return {name: _typed(each) for name, each in value.items()}
    if not (isinstance(value, str) and _NUMBER.fullmatch(value)) or value.startswith("."):
        return value
    return int(float(value)) if float(value).is_integer() and abs(float(value)) < 1e15 else float(value)


def _dump(value, depth):
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    indent = "\t" * depth
    members = ",\n".join(f"{indent}{json.dumps(name)}:\t{_dump(each, depth + 1)}" for name, each in value.items())
    return f"{{\n{members}\n{indent[1:]}}}"


def as_text(title, records, is_wide):
    text = ""
    for name, attributes in records.items():
        lines = [f"    {key} = {_plain(value)}" for key, value in attributes.items()]
        text += "\n".join([f"{title}{name}", *(lines if is_wide else map(fold, lines)), "", ""])
    return text


def _plain(value):
    if isinstance(value, dict):
        return ",".join(name + "=" + re.sub(r"""([,'"\\])""", r"\\\1", each) for name, each in value.items())
    return ", ".join(value) if isinstance(value, list) else value


def fold(line):
    """Break after a comma where that helps, and else at the margin. A tab takes eight columns."""
    lines = [""]
    for position, piece in enumerate(re.findall(r"[^,]*,|[^,]+", line)):
        if position and len((lines[-1] + piece).expandtabs()) > _WIDTH - 2:
            lines.append("\t")
        for character in piece:
            if len(lines[-1].expandtabs()) == _WIDTH:
                lines.append("\t")
            lines[-1] += character
    return "\n".join(lines)
