"""Writing a profile's keys as YAML that reads back as the same text."""

import re
from typing import Any

import yaml

from hpcgen.shell import quoting

_TAG = "tag:yaml.org,2002:"


def _node(value: Any, block: bool = False) -> yaml.Node:
    if isinstance(value, dict):
        pairs = [(_node(key), _node(item)) for key, item in value.items()]
        return yaml.MappingNode(f"{_TAG}map", pairs, flow_style=True)
    if isinstance(value, (list, tuple)):
        return yaml.SequenceNode(f"{_TAG}seq", list(map(_node, value)), flow_style=True)
    text = "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    style = None
    if not text.isprintable():
        is_plain_lines = text.replace("\n", "").isprintable() and text[0].strip() and not text.endswith("\n\n")
        style = "|" if block and is_plain_lines else '"'
    if value is not None and re.fullmatch("null|Null|NULL|~|<<|", text):
        style = "'"
    return yaml.ScalarNode(f"{_TAG}str", text, style=style)


def entry(key: str | None, value: Any, depth: int = 0, comment: str = "") -> list[str]:
    """The lines of `key: value`, or with no key of a list's item."""
    if key is None:
        root: yaml.Node = yaml.SequenceNode(f"{_TAG}seq", [_node(value, block=True)], flow_style=False)
    else:
        root = yaml.MappingNode(f"{_TAG}map", [(_node(key), _node(value, block=True))], flow_style=False)
    # This dumper knows no types, as the reader knows none, so `4` and `12:00:00` need no quotes.
    text = yaml.serialize(root, Dumper=yaml.BaseDumper, width=1 << 20, allow_unicode=True)
    lines = text.splitlines()
    if comment:
        lines[0] += f"  # {quoting.comment(comment)}"
    return [line and "  " * depth + line for line in lines]


def heading(key: str, depth: int = 0) -> str:
    """The line that opens a section."""
    return entry(key, {}, depth)[0].removesuffix(" {}")
