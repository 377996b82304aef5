"""Merging documents: parent profiles, profile, queue, the user's defaults, job, `--set`."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from hpcgen.errors import Origin, Report, refusal
from hpcgen.shell.quoting import references
from hpcgen.spec import modules
from hpcgen.spec.documents import Document, below
from hpcgen.spec.fields import split_commas
from hpcgen.spec.job import Job
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.validation import validate

_APPENDED = frozenset({"directives", "omit", "init", "setup", "node_setup", "rank_setup"})
# Naming one of a pair replaces the other from the layers below.
_PAIRS = {"gpus": "gpus_per_node", "tasks": "tasks_per_node", "conda": "venv", "command": "script"}
_ALTERNATIVE = _PAIRS | {second: first for first, second in _PAIRS.items()}
# Under these, keys are the user's own names.
_FREE_FORM = frozenset({"env", "sweep", "queues", "node_types", "gpu_models"})
# One line of text may split into a million items. Later ones are reported at their list's key.
_MAX_ORIGINS = 200
# In a chain of variables that each use the next, every one moves all before it.
_MAX_MOVES = 500_000


def merge(layers: Iterable[Document], *, append: bool = True, keep_nulls: bool = False) -> Document:
    """Mappings merge, modules, directives and set-up lines append, and null clears."""
    data: dict[str, Any] = {}
    origins: dict[str, Origin] = {}

    def combine(lower: dict[str, Any], upper: dict[str, Any], layer: Document, path: str) -> dict[str, Any]:
        result = dict(lower)
        section = path.rpartition(".")[2]
        fixed_keys = section not in _FREE_FORM
        for key, value in upper.items():
            old = result.get(key)
            if value is None and not keep_nulls and section != "env":
                result.pop(key, None)
            elif isinstance(value, dict):
                result[key] = combine(old if isinstance(old, dict) else {}, value, layer, below(path, key))
            elif append and fixed_keys and key == "modules" and value and not isinstance(old, dict):
                result[key] = _append(key, old or [], value, below(path, key), origins, layer)
            elif append and fixed_keys and key in _APPENDED and old and value and not isinstance(old, dict):
                result[key] = _append(key, old, value, below(path, key), origins, layer)
            elif append and fixed_keys and key == "node_cleanup" and old and value and not isinstance(old, dict):
                result[key] = _apart(old) + _apart(value)
            elif fixed_keys and key == "farm" and isinstance(old, dict) and str(value).lower() == "true":
                pass
            else:
                result[key] = value
            if fixed_keys and value is not None and key in _ALTERNATIVE and _ALTERNATIVE[key] not in upper:
                result.pop(_ALTERNATIVE[key], None)
        if section == "env" and lower:
            return {name: result[name] for name in _in_order_of_use(lower, upper)}
        return result

    file = ""
    for layer in layers:
        if layer.data:
            file = layer.file
            layer = layer._replace(origins=dict(layer.origins))
            data = combine(data, layer.data, layer, "")
            origins.update(layer.origins)
    return Document(data, origins, file)


def _in_order_of_use(lower: dict[str, Any], upper: dict[str, Any]) -> list[str]:
    """Variables are set in order, so one that now uses a later one moves behind it, with those that use it in turn."""
    places: dict[str, int] = {}
    uses: dict[str, set[str]] = {}
    users: defaultdict[str, set[str]] = defaultdict(set)
    end = itertools.count()
    for name, value in (*lower.items(), *upper.items()):
        for other in uses.get(name, ()):
            users[other].remove(name)
        uses[name] = needed = set(references(value)) if isinstance(value, str) else set()
        for other in needed:
            users[other].add(name)
        place = places.setdefault(name, next(end))
        moving = {name} if any(places.get(other, 0) > place for other in needed) else set()
        moved: set[str] = set()
        while moving:
            moved |= moving
            moving = {user for key in moving for user in users[key] if places[user] > places[key]} - needed - moved
        places.update(zip(sorted(moved, key=places.__getitem__), end, strict=False))
        if places[name] > _MAX_MOVES:
            message = "too many variables use ones that are set after them"
            raise refusal(message, "Set each before its use.", key="env", code="bad-value")
    return sorted(places, key=places.__getitem__)


def _apart(shell: Any) -> list[Any]:
    """A list of lines for each layer, so that one's failure need not skip another's."""
    if not isinstance(shell, list):
        return [[shell]]
    return shell if all(isinstance(part, list) for part in shell) else [shell]


def _append(key: str, old: Any, new: Any, path: str, origins: dict[str, Origin], layer: Document) -> list[Any]:
    """The two lists as one. The layer's origins move to the items' new positions."""
    split = split_commas if key in ("modules", "omit") else lambda text: [text]
    first, second = (value if isinstance(value, list) else split(value) for value in (old, new))
    fallback = Origin(layer.file)

    def with_origins(items: list[Any], known: dict[str, Origin]) -> list[tuple[Any, Origin]]:
        whole = known.get(path, fallback)
        return [(item, known.pop(below(path, index), whole)) for index, item in enumerate(items)]

    lower, upper = with_origins(first, origins), with_origins(second, layer.origins)
    joined = modules.layered(lower, upper) if key == "modules" else lower + upper
    layer.origins.update((below(path, index), origin) for index, (_, origin) in enumerate(joined[:_MAX_ORIGINS]))
    return [item for item, _ in joined]


def subdocument(document: Document, *keys: str) -> Document:
    """The mapping below the keys, as a document of its own."""
    data: Any = document.data
    for key in keys:
        data = data.get(key) or {}
    prefix = ".".join(keys)
    origins = {key: origin for key in _paths(data, "") if (origin := document.origins.get(f"{prefix}.{key}"))}
    return Document(data, origins, document.file)


def _paths(value: Any, path: str) -> Iterator[str]:
    for key, item in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield below(path, key)
        yield from _paths(item, below(path, key))


def for_scheduler(document: Document, scheduler: str, report: Report) -> Document:
    """A job's keys with one scheduler's section applied. The other sections are only checked."""
    report.extend(document.problems)
    # `x-` keys are a place to put YAML anchors.
    data = {key: value for key, value in document.data.items() if key != "profile" and not key.startswith("x-")}
    checks = Report(document.file, document.origins)
    for key in ("directives", "omit"):
        if data.pop(key, None):
            checks.error(
                "unknown-key", key, "this key belongs to one scheduler", f"Write `{scheduler}: {{{key}: [...]}}`."
            )
    sections = {name: data.pop(name) for name in DESCRIPTORS if name in data}
    layers = [Document(data, document.origins, document.file)]
    for name, section in sections.items():
        if section is not None and not isinstance(section, dict):
            checks.error("bad-value", name, "this should be a mapping", f"Write `{name}: {{directives: [...]}}`.")
        elif name == scheduler:
            layers.append(subdocument(document, name))
        elif section:
            validate(Job, merge([subdocument(document, name)]).data, checks, name)
    report.extend(checks.diagnostics)
    return merge(layers, append=False, keep_nulls=True) if len(layers) > 1 else layers[0]
