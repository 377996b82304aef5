"""Job keys as the YAML that a person would write."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from hpcgen.errors import printable
from hpcgen.spec.schedulers import DESCRIPTORS

UNSET = object()
"""Stands for YAML's null, where None leaves a key out."""

_PARAGRAPHS = (
    ("name", "queue", "account", "qos", "constraint", "reservation", "walltime"),
    ("nodes", "tasks_per_node", "cpus_per_task", "gpus_per_node", "memory", "exclusive", "gpu"),
    ("array", "after", "output", "error", "mail"),
    tuple(DESCRIPTORS),
    ("shell", "strict", "init", "modules", "conda", "venv", "env", "workdir", "launcher", "bind", "script"),
)


class _Lines(list[str]):
    """A list with one item on each line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def analyze_scalar(self, scalar: str) -> Any:
        # PyYAML would quote a whole script for one tab or trailing space, though `|` holds both.
        analysis = super().analyze_scalar(scalar)
        analysis.allow_block = analysis.multiline and scalar.replace("\n", "").replace("\t", "").isprintable()
        return analysis

    def determine_block_hints(self, text: str) -> str:
        # Unless it is told the indentation, libyaml takes a leading tab for more of it.
        return str(super().determine_block_hints(" " + text if text.startswith("\t") else text))


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else None if text.isprintable() else '"'
    # hpcgen reads every scalar as text, so a number needs no quotes.
    tag = "int" if re.fullmatch("0|[1-9][0-9]*", text) else "str"
    return dumper.represent_scalar(f"tag:yaml.org,2002:{tag}", text, style)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))
_Dumper.add_representer(_Lines, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, False))


def job_file(keys: Mapping[str, Any], comments: Iterable[str]) -> str:
    """`keys` are dotted."""
    job: dict[str, Any] = {}
    for key, value in keys.items():
        if value is not None:
            *parents, last = key.split(".")
            section = job
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = None if value is UNSET else _Lines(value) if last == "directives" else value
    head = "".join(f"# {text}\n" for line in comments if (text := printable(line, " ").lstrip("#").strip()))
    paragraphs = ({key: job[key] for key in names if key in job} for names in _PARAGRAPHS)
    return "\n".join(filter(None, [head, *(_dump(paragraph) for paragraph in paragraphs if paragraph)]))


def _dump(paragraph: dict[str, Any]) -> str:
    text = yaml.dump(paragraph, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text
