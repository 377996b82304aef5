"""`base`: the job files that a job is layered on."""

import os
from collections.abc import Iterator, Sequence

from hpcgen.errors import HpcgenError, refusal
from hpcgen.spec.documents import MARKS_OF_PROFILE, Document, read_document

MAX_BASES = 20


def with_bases(documents: Sequence[Document]) -> list[Document]:
    """The layers, lowest first, without their `base` keys. A base that two of them share counts once."""
    if not any("base" in document.data for document in documents):
        return list(documents)
    # As with any key, the last layer that has it counts.
    naming = next(document for document in reversed(documents) if "base" in document.data)
    bases: dict[str, Document] = {}
    _collect(naming, (os.path.realpath(documents[0].file),), bases)
    return [_without_key(document) for document in (*bases.values(), *documents)]


def _collect(document: Document, above: tuple[str, ...], found: dict[str, Document]) -> None:
    origin = document.origins.get("base")
    for path in _named(document):
        real = os.path.realpath(path)
        if real in above:
            raise refusal(
                f"{path} is its own base", "Remove one `base` of the circle.", origin, "base", code="conflict"
            )
        if len(found) + len(above) > MAX_BASES:
            raise refusal(f"the job is past the limit of {MAX_BASES} bases", "", origin, "base", code="bad-value")
        if real not in found:
            base = _read(path, document)
            _collect(base, (*above, real), found)
            found[real] = base


def _named(document: Document) -> Iterator[str]:
    named, origin = document.data.get("base") or [], document.origins.get("base")
    for name in named if isinstance(named, list) else [named]:
        if not isinstance(name, str):
            raise refusal("this should be a job file's path, or a list of them", "", origin, "base", code="bad-value")
        path = os.path.join(os.path.dirname(document.file), os.path.expanduser(name))
        yield "./-" if path == "-" else path


def _read(path: str, holder: Document) -> Document:
    origin = holder.origins.get("base")
    try:
        base = read_document(path)
    except HpcgenError as error:
        if (found := error.diagnostics[0]).code != "unreadable":
            raise
        remedy = "The path is relative to the file that holds it."
        raise refusal(f"{path}: {found.message}", remedy, origin, "base", code="unreadable") from None
    if base.data.keys() & MARKS_OF_PROFILE:
        raise refusal(f"{path} is a profile, not a job", "Name it with `profile`.", origin, "base", code="bad-value")
    return base


def _without_key(document: Document) -> Document:
    return document._replace(data={key: value for key, value in document.data.items() if key != "base"})
