"""YAML files, Python mappings and `--set` options as plain text values that remember where they were written.

Scalars stay text, because YAML 1.1 would turn `12:00:00` into 43200 and `no` into false. Each field converts its own.
"""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import yaml

from hpcgen.errors import Diagnostic, HpcgenError, Origin, coded, refusal
from hpcgen.files import display_name, read_bytes
from hpcgen.shell.scanner import scan
from hpcgen.spec.schedulers import BATCH_SYSTEMS

MAX_DEPTH = 20
MAX_VALUES = 250_000
MAX_TEXT = 16 << 20
# YAML's own limit for a key that is written without `?`.
MAX_KEY = 1024
# A file may be nothing but nonsense, and the search for a near key is slow.
MAX_ERRORS = 100

# Keys by which a profile that is given as a job is known, rather than taken for a job with a slip.
MARKS_OF_PROFILE = frozenset({"extends", "queues", "node_types"})
SHELL_KEYS = frozenset(
    {"command", "script", "init", "setup", "cleanup", "node_setup", "node_cleanup", "rank_setup", "run"}
)
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_ODD_SPACE = re.compile(rb"^ *(?:[\w.-]+:)?\xc2\xa0", re.MULTILINE)
_SIZE_LIMIT = f"the limit of {MAX_VALUES:,} values or {MAX_TEXT >> 20} MB of text"
_TOO_LARGE = f"with its aliases and nested keys written out, the file is past {_SIZE_LIMIT}"
_LONG_KEY = f"a key is longer than the limit of {MAX_KEY} characters"
_QUOTE_IT = "Put the whole value in single quotes, or write it on the next line after `|`."


class Document(NamedTuple):
    """Nested dicts, lists, strings and None (which clears a key), with the origin of each dotted key."""

    data: dict[str, Any]
    origins: dict[str, Origin]
    file: str = ""
    problems: tuple[Diagnostic, ...] = ()


def below(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


class _Size:
    """What a document has grown to. Each value's origin is kept under its whole dotted key, so those count too."""

    def __init__(self) -> None:
        self.values = self.text = self.keys = 0

    def fits(self, values: int = 0, text: int = 0, key: str = "") -> bool:
        self.values += values
        self.text += text
        self.keys += len(key)
        return self.values <= MAX_VALUES and max(self.text, self.keys) <= MAX_TEXT


def read_document(path: str | os.PathLike[str]) -> Document:
    return parse_document(read_bytes(path), display_name(path))


@coded("bad-yaml")
def parse_document(content: bytes, file: str, *, may_be_empty: bool = False) -> Document:
    builder = _Builder(content, file)
    data = builder.build()
    if may_be_empty and not data:
        data = {}
    if not isinstance(data, dict):
        if content.startswith(b"#!") or _has_directives(content):
            raise _is_a_script(file)
        if _ODD_SPACE.search(content):
            raise refusal("a key is followed by a no-break space", "Type a plain one.", Origin(file))
        found = "empty" if not data else "a list" if isinstance(data, list) else "plain text"
        raise refusal(f"the file is {found}, but it should hold `key: value` lines", "See `hpcgen init`.", Origin(file))
    return Document(data, builder.origins, file, tuple(builder.problems))


def _has_directives(content: bytes) -> bool:
    return any(f"\n{each.prefix}".encode() in b"\n" + content for each in BATCH_SYSTEMS)


def _is_a_script(file: str) -> HpcgenError:
    return refusal("this is a shell script, not YAML", "`hpcgen import` turns it into a job file.", Origin(file))


class _Anchor(NamedTuple):
    value: Any
    path: str
    values: int
    text: int


class _Builder:
    """Builds values from parser events. Unlike `yaml.compose`, it can stop before deep nesting overflows the stack."""

    def __init__(self, content: bytes, file: str) -> None:
        self.content = content
        self.file = file
        self.events: Iterator[Any] = yaml.parse(content, Loader=yaml.CBaseLoader)
        self.origins: dict[str, Origin] = {}
        self.problems: list[Diagnostic] = []
        self.anchors: dict[str, _Anchor] = {}
        self.size = _Size()

    def build(self) -> Any:
        data = None
        try:
            for event in self.events:
                if isinstance(event, yaml.DocumentStartEvent):
                    value = self.value(next(self.events), "", 0, False)
                    if data and value:
                        raise self.stop(event, "a second YAML document starts here", "Keep one in a file.")
                    data = data or value
        except yaml.reader.ReaderError as error:
            origin = Origin(self.file, self.content.count(b"\n", 0, error.position) + 1)
            raise refusal(f"this is not UTF-8 text ({error.reason})", "Save the file as UTF-8.", origin) from None
        except yaml.MarkedYAMLError as error:
            raise self.explain(error) from None
        return data

    def origin(self, event: Any) -> Origin:
        return Origin(self.file, event.start_mark.line + 1)

    def stop(self, event: Any, message: str, remedy: str = "") -> HpcgenError:
        return HpcgenError(*self.problems, Diagnostic(message, remedy, self.origin(event)))

    def problem(self, event: Any, path: str, message: str, remedy: str) -> None:
        if len(self.problems) >= MAX_ERRORS:
            raise self.stop(event, f"reading stops here, after {MAX_ERRORS} mistakes")
        self.problems.append(Diagnostic(message, remedy, self.origin(event), path, code="bad-yaml"))

    def value(self, event: Any, path: str, depth: int, in_list: bool) -> Any:
        if depth > MAX_DEPTH:
            raise self.stop(event, f"values are nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, path)
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self.problem(event, path, "YAML takes a leading `!` for a tag and drops it", _QUOTE_IT)
        values, text = self.size.values, self.size.text
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event, path, in_list)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(path, depth)
        else:
            value = self.mapping(path, depth, in_list)
        if not self.size.fits(1, len(value) if isinstance(value, str) else 0, path):
            raise self.stop(event, _TOO_LARGE)
        if event.anchor:
            self.anchors[event.anchor] = _Anchor(value, path, self.size.values - values, self.size.text - text)
        return value

    def alias(self, event: Any, path: str) -> Any:
        if not (anchor := self.anchors.get(event.anchor)):
            raise self.stop(event, f"`*{event.anchor}` names no anchor above it", f"If it is text: {_QUOTE_IT}")
        if not self.size.fits(anchor.values, anchor.text, path):
            raise self.stop(event, _TOO_LARGE)
        self.copy_origins(anchor.value, anchor.path, path, self.origin(event))
        return anchor.value

    def copy_origins(self, value: Any, source: str, target: str, fallback: Origin, depth: int = 0) -> None:
        if depth > MAX_DEPTH:
            raise refusal(f"values are nested deeper than the limit of {MAX_DEPTH} levels", origin=fallback)
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for key, item in items:
            original, copy = below(source, key), below(target, key)
            if not self.size.fits(key=max(original, copy, key=len)):
                raise refusal(_TOO_LARGE, origin=fallback)
            self.origins[copy] = self.origins.get(original, fallback)
            self.copy_origins(item, original, copy, fallback, depth + 1)

    def scalar(self, event: Any, path: str, in_list: bool) -> str | None:
        text: str = event.value
        parent, _, key = path.rpartition(".")
        in_env = parent.rpartition(".")[2] == "env"
        if "\0" in text:
            self.problem(event, path, "a script cannot hold a NUL character", "Remove it.")
        if key in SHELL_KEYS and not in_env and _joins_lines(event):
            self.problem(event, path, "YAML would join these lines into one", f"Write `{key}: |` above them.")
        if key in SHELL_KEYS and not in_env and event.style == ">" and " \\ " in text:
            self.problem(event, path, "`>` joins lines, so a backslash would escape a space", f"Write `{key}: |`.")
        is_shell = not in_env and (key in SHELL_KEYS or (key.isdigit() and parent.rpartition(".")[2] in SHELL_KEYS))
        if is_shell and event.style == ">" and (swallowed := self.swallowed_line(event)):
            message = f"`>` joins lines, so the comment above would swallow `{swallowed[:60]}`"
            self.problem(event, path, message, "Write `|` in place of `>`, or move the comment above the key.")
        if (key in SHELL_KEYS or in_env) and not event.style and (lost := self.tight_comment(event)):
            message = f"YAML takes `{lost}` and the rest of the line for a comment"
            remedy = "If it is text, quote it for YAML and for the shell. If not, put a space after the `#`."
            self.problems.append(Diagnostic(message, remedy, self.origin(event), path, "note", "bad-yaml"))
        if event.style or event.tag or in_list:
            return text
        means_home = in_env or key == "workdir"
        return None if text in ("null", "Null", "NULL") or (text == "~" and not means_home) else text

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.content.decode("utf-8-sig", errors="replace").splitlines()

    def tight_comment(self, event: Any) -> str:
        """The first word of a comment after a value, if no space follows its `#`."""
        line = "".join(self.lines[event.end_mark.line : event.end_mark.line + 1])
        found = re.compile(r" +(#[^\s#]\S*)").match(line, event.end_mark.column)
        return found[1] if found and event.value else ""

    def swallowed_line(self, event: Any) -> str:
        """The first line of a folded value that has become part of a shell comment."""
        comments, position = iter(scan(event.value).comments), 0
        comment = next(comments, None)
        for line in filter(None, map(str.strip, self.lines[event.start_mark.line + 1 : event.end_mark.line + 1])):
            if (position := event.value.find(line, position)) < 0:
                break
            while comment and comment.stop <= position:
                comment = next(comments, None)
            if comment and position in comment and line[0] != "#":
                return line
            position += len(line)
        return ""

    def sequence(self, path: str, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            self.origins[below(path, len(items))] = self.origin(event)
            items.append(self.value(event, below(path, len(items)), depth + 1, in_list=True))
        return items

    def mapping(self, path: str, depth: int, in_list: bool) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int | None] = {}
        while not isinstance(key_event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(key_event, yaml.ScalarEvent):
                raise self.stop(key_event, "YAML reads a value that starts with `{` as a mapping", _QUOTE_IT)
            if len(key_event.value) > MAX_KEY:
                raise self.stop(key_event, _LONG_KEY)
            key, event = key_event.value, next(self.events)
            here = below(path, key)
            value = self.value(event, here, depth + 1, in_list and key != "<<")
            if key == "<<" and not key_event.style:
                self.merge(key_event, value, path, merged, own)
                continue
            if key in lines:
                self.problem(key_event, here, f"this key is also on line {lines[key]}", "Keep one of the two.")
            self.origins[here] = self.origin(key_event)
            lines[key] = self.origins[here].line
            if value != "" or getattr(event, "style", True):
                own[key] = value
            elif in_list or path.rpartition(".")[2] in ("env", "sweep"):
                remedy = f'Write `{key}: ""` for an empty one. Quote a value that starts with `#` or holds a comma.'
                self.problem(key_event, here, "there is no value", remedy)
        return merged | own

    def merge(self, event: Any, value: Any, path: str, merged: dict[str, Any], own: dict[str, Any]) -> None:
        sources = {f"<<.{i}": item for i, item in enumerate(value)} if isinstance(value, list) else {"<<": value}
        for name, source in sources.items():
            if not isinstance(source, dict):
                self.problem(event, path, "`<<` takes a mapping or a list of them", "Write `<<: *anchor`.")
                continue
            fresh = {key: item for key, item in source.items() if key not in merged and key not in own}
            self.copy_origins(fresh, below(path, name), path, self.origin(event))
            merged.update(fresh)

    def explain(self, error: yaml.MarkedYAMLError) -> HpcgenError:
        if self.content.startswith(b"#!") and _has_directives(self.content):
            return _is_a_script(self.file)
        starts_earlier = re.search("quoted scalar|simple key|flow", error.context or "")
        mark = (error.context_mark if starts_earlier else error.problem_mark) or error.problem_mark
        lines = self.content.splitlines()
        number = min(mark.line if mark else 0, len(lines) - 1)
        line = lines[number].decode(errors="replace").lstrip("\ufeff")
        remedy = "Check the indentation, and that each key is followed by a colon and a space."
        entry = re.fullmatch(r"(\s*(?:[\w.-]+:|-) +)(\S.{0,200}?)\s*", line)
        if self.content.lstrip().startswith(b"```"):
            remedy = "Remove the ``` lines, which are Markdown."
        elif pasted := _ODD_SPACE.search(self.content):
            where = self.content.count(b"\n", 0, pasted.start()) + 1
            remedy = f"Line {where} has a no-break space, as text from a web page often does. Type a plain one."
        elif re.match(r" *\t", line):
            remedy = "YAML does not allow tabs for indentation. Use spaces."
        elif entry and (re.search(r": |:$", entry[2]) or entry[2][0] in "\"'[{%@`*&!|>"):
            quoted = entry[2].replace("'", "''")
            remedy = f"If the value is text, quote it: {entry[1].strip()} '{quoted}'\nIf not: {remedy}"
        origin = Origin(self.file, number + 1)
        return HpcgenError(*self.problems, Diagnostic(f"this is not valid YAML: {error.problem}", remedy, origin))


def _joins_lines(event: Any) -> bool:
    if event.style in ("|", ">"):
        return False
    # In a flow scalar, n newlines are written as n + 1 line breaks; any other break became a space.
    kept = sum(len(run) + 1 for run in re.findall("\n+", event.value))
    return bool(event.value and event.end_mark.line - event.start_mark.line > kept)


def from_mapping(mapping: Mapping[str, Any], file: str = "<job>") -> Document:
    """The document that the same values would give if they were typed into a file."""
    origin = Origin(file)
    origins: dict[str, Origin] = {}
    size = _Size()

    def convert(value: Any, path: str, depth: int) -> Any:
        origins[path] = origin
        if depth > MAX_DEPTH:
            raise refusal(f"the job is past the limit of {MAX_DEPTH} levels", origin=origin)
        if not size.fits(1, len(value) if isinstance(value, str) else 0, path):
            raise refusal(f"the job is past {_SIZE_LIMIT}", origin=origin)
        if isinstance(value, str):
            if _NOT_TEXT.search(value):
                raise refusal("a script cannot hold NUL or broken Unicode", "", origin, path)
            return value
        if value is None:
            return None
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, (int, float)):
            return str(value)
        if isinstance(value, Mapping):
            if any(len(str(key)) > MAX_KEY for key in value):
                raise refusal(_LONG_KEY, origin=origin)
            return {str(key): convert(item, below(path, key), depth + 1) for key, item in value.items()}
        if isinstance(value, (list, tuple, range)):
            return [convert(item, below(path, index), depth + 1) for index, item in enumerate(value)]
        if isinstance(value, os.PathLike):
            return convert(os.fsdecode(value), path, depth)
        raise refusal(f"a {type(value).__name__} cannot be used here", "Pass text.", origin, path)

    return Document(convert(mapping, "", 0), origins, file)


@coded("bad-value")
def from_setting(setting: str, option: str = "--set") -> Document:
    """The document for `key.sub=value`. The value is text as typed, unless it is `null`, `[a list]` or `{a: map}`."""
    path, equals, text = setting.partition("=")
    keys = path.strip().split(".")
    if not equals or not all(keys):
        raise refusal(f"`{setting}` is not `key=value`", f"Write it like `{option} gpu.mode=shared`.", Origin(option))
    value: Any = None if text == "null" else text
    problems: tuple[Diagnostic, ...] = ()
    if text[:1] + text[-1:] in ("[]", "{}") and keys[-2:-1] != ["env"]:
        builder = _Builder(os.fsencode(text), option)
        value, problems = builder.build(), tuple(builder.problems)
    return from_key(path, value, option)._replace(problems=problems)


def from_key(path: str, value: Any, source: str) -> Document:
    """The document for one dotted key."""
    for key in reversed(path.strip().split(".")):
        value = {key: value}
    document = from_mapping(value, source)
    del document.origins[""]  # a finding about the job as a whole belongs to its file
    return document
