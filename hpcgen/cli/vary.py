"""`hpcgen render --vary`: a script for each combination of some keys' values."""

import functools
import gc
import itertools
import math
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from hpcgen.cli.output import report
from hpcgen.errors import Diagnostic, HpcgenError, Origin, in_order, refusal
from hpcgen.pipeline import Planned, plan_job, require_standalone
from hpcgen.results import check_replaceable, create, readers
from hpcgen.spec.documents import Document, from_setting, read_document
from hpcgen.templating import write_script

MAX_SCRIPTS = 1_000_000
MAX_NOTES = 20
_MAX_NAME = 240
_OPTION = Origin("--vary")
_UNSAFE = re.compile(r"[^A-Za-z0-9._+-]+")


class Value(NamedTuple):
    setting: str
    """As --set would take it."""
    label: str
    """Its part of a file's name."""
    layer: Document


def write_variants(
    job: str,
    profile: str | None,
    settings: Sequence[str],
    arguments: Sequence[str],
    force: bool,
    vary: Sequence[str],
    output: Path,
) -> None:
    """The folder gets every script or none: they are written to a draft folder first."""
    axes = _axes(vary, settings)
    total = math.prod(map(len, axes))
    if total > MAX_SCRIPTS:
        raise refusal(f"{total:,} scripts are past the limit of {MAX_SCRIPTS:,}", "Use `sweep` instead.", _OPTION)
    document, layers = read_document(job), [from_setting(setting) for setting in settings]
    stem = "job" if job == "-" else _safe(Path(job).stem).lstrip("-.") or "job"
    notes, draft, mode_for = _Notes(), _make_draft(output), functools.cache(readers)
    try:
        for number, (name, values) in enumerate(_with_progress(_named(stem, axes), total), 1):
            if number % 500 == 0:
                gc.collect()  # the command line is tuned for short runs, and would let garbage pile up
            try:
                plan, found = plan_job(
                    document, profile, [*layers, *(value.layer for value in values)], arguments, force=force
                )
                require_standalone(Planned(plan, found))
                script = write_script(plan)
            except HpcgenError as error:
                which = " ".join(value.setting for value in values)
                outcome = Diagnostic(f"that was for {which}; no script was written", origin=_OPTION, severity="note")
                raise HpcgenError(*error.diagnostics, outcome) from None
            notes.add(found, name)
            create(f"{draft}/{name}", script, mode_for(plan.sources, output))
        _publish(draft, output, stem, axes)
    except OSError as error:
        raise refusal(f"cannot write the scripts: {error.strerror}", origin=Origin(str(output))) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    report(notes.summary(total))


def combinations(vary: Sequence[str], settings: Sequence[str], most: int) -> Iterator[tuple[Value, ...]]:
    """For `submit --vary`."""
    axes = _axes(vary, settings)
    if (total := math.prod(map(len, axes))) > most:
        raise refusal(f"{total:,} jobs are past the limit of {most:,}", "Use `sweep` instead.", _OPTION)
    return itertools.product(*axes)


def _axes(vary: Sequence[str], settings: Sequence[str]) -> list[list[Value]]:
    axes, taken = [], {setting.partition("=")[0].strip() for setting in settings}
    for option in vary:
        key, _, text = option.partition("=")
        key, texts = key.strip(), _split(text)
        if not key or not all(texts):
            raise refusal(f"`{option}` is not a key with values", "Write it like `--vary nodes=1,2,4`.", _OPTION)
        if key in taken:
            raise refusal(f"`{key}` is given twice", "Name each key in one --vary or --set.", _OPTION)
        taken.add(key)
        if repeated := [text for text, count in Counter(texts).items() if count > 1]:
            raise refusal(f"`{key}` has the value `{repeated[0]}` twice", "List each once.", _OPTION)
        labels = list(map(_safe, texts))
        # Some file systems ignore case.
        if len({label.lower() for label in labels}) < len(labels):
            labels = [f"{number}_{label}" for number, label in enumerate(labels, 1)]
        pairs = ((f"{key}={text}", f"-{_safe(key)}={label}") for text, label in zip(texts, labels, strict=True))
        axes.append([Value(setting, label, from_setting(setting, "--vary")) for setting, label in pairs])
    return axes


def _split(text: str) -> list[str]:
    """At the commas outside brackets and braces."""
    values, depth = [""], 0
    for piece in re.split(r"([][{},])", text):
        depth = max(0, depth + (piece in ("[", "{")) - (piece in ("]", "}")))
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    return [value.strip() for value in values]


def _safe(text: str) -> str:
    return _UNSAFE.sub("_", text).strip("_")[:40]


def _named(stem: str, axes: list[list[Value]]) -> Iterator[tuple[str, tuple[Value, ...]]]:
    """Names that would be too long are replaced by numbers."""
    fits = len(stem) + sum(max(len(value.label) for value in axis) for axis in axes) <= _MAX_NAME
    for number, values in enumerate(itertools.product(*axes), 1):
        yield f"{stem}{''.join(value.label for value in values) if fits else f'-{number}'}.sh", values


def _with_progress(
    variants: Iterator[tuple[str, tuple[Value, ...]]], total: int
) -> Iterable[tuple[str, tuple[Value, ...]]]:
    if not sys.stderr.isatty():
        return variants
    from rich.console import Console
    from rich.progress import track

    return track(variants, "Writing scripts", total, console=Console(stderr=True), transient=True)


def _make_draft(output: Path) -> Path:
    """An empty folder on the output's file system."""
    nearest = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    draft = nearest / f".hpcgen-{os.urandom(6).hex()}"
    try:
        draft.mkdir()
    except OSError as error:
        raise refusal(f"cannot write the scripts: {error.strerror}", origin=Origin(str(output))) from None
    return draft


def _publish(draft: Path, output: Path, stem: str, axes: list[list[Value]]) -> None:
    if not output.exists():
        output.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(output)
        return
    for name, _ in _named(stem, axes):
        if os.path.isdir(f"{output}/{name}"):
            raise refusal("a folder is in the script's way", "Move it.", Origin(str(output / name)))
        check_replaceable(output / name)
    for name, _ in _named(stem, axes):
        os.replace(f"{draft}/{name}", f"{output}/{name}")


class _Notes:
    """Each kind of note once, with the first script that earned it."""

    def __init__(self) -> None:
        self.first: dict[object, tuple[Diagnostic, str]] = {}
        self.counts: Counter[object] = Counter()

    def add(self, notes: Iterable[Diagnostic], name: str) -> None:
        for kind, note in {(note.origin, note.key, note.kind) if note.kind else note: note for note in notes}.items():
            if kind not in self.first and len(self.first) >= MAX_NOTES:
                self.counts[None] += 1
                continue
            self.first.setdefault(kind, (note, name))
            self.counts[kind] += 1

    def summary(self, total: int) -> Iterator[Diagnostic]:
        yield from in_order(
            note._replace(message=f"{note.message} (in {self.counts[kind]:,} of {total:,} scripts, first in {name})")
            if self.counts[kind] < total
            else note
            for kind, (note, name) in self.first.items()
        )
        if self.counts[None]:
            yield Diagnostic(f"{self.counts[None]:,} more notes are not shown", origin=_OPTION, severity="note")
