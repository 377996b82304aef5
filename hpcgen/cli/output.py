"""Results go to stdout, findings to stderr."""

import sys
from collections.abc import Iterable

from hpcgen.errors import Diagnostic, refusal


def report(diagnostics: Iterable[Diagnostic], *, with_codes: bool = False) -> None:
    for diagnostic in diagnostics:
        print(diagnostic.text(with_code=with_codes), file=sys.stderr)


def emit(text: str) -> None:
    """Write a result as UTF-8, so that the same input gives the same bytes in every locale."""
    if not sys.stdout:
        raise refusal("standard output is closed")
    sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def emit_json(value: object) -> None:
    import json

    emit(json.dumps(value, indent=2) + "\n")
