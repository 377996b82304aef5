"""A merged profile as YAML, with the file and line that set each value."""

import os
from collections.abc import Iterator
from typing import Any

from hpcgen.errors import Origin
from hpcgen.shell import quoting
from hpcgen.spec.documents import below
from hpcgen.spec.profiles import Profile
from hpcgen.spec.writing import entry, heading


def show(profile: Profile) -> str:
    stems = [os.path.basename(file) for file in profile.files]
    labels = {
        file: f"built-in {stem}" if file in profile.built_in else stem if stems.count(stem) == 1 else file
        for file, stem in zip(profile.files, stems, strict=True)
    }
    origins = {key: origin._replace(file=labels[origin.file]) for key, origin in profile.document.origins.items()}
    chain = [f"# {'extends' if at else 'Profile'} {quoting.comment(file)}" for at, file in enumerate(profile.files)]
    data = {key: value for key, value in profile.document.data.items() if key != "extends"}
    return "".join(f"{line}\n" for line in (*chain, *_lines(data, "", 0, origins), *_own_defaults(profile)))


def _own_defaults(profile: Profile) -> Iterator[str]:
    """Under a key that a profile ignores, so that the text can still be saved as one."""
    if own := profile.user_defaults:
        origins = {key: origin._replace(file=os.path.basename(origin.file)) for key, origin in own.origins.items()}
        yield f"# On top of each queue's defaults come yours, from {quoting.comment(own.file)}"
        yield heading("x-your-defaults", 0)
        yield from _lines(own.data, "", 1, origins)


def _lines(mapping: dict[str, Any], path: str, depth: int, origins: dict[str, Origin]) -> Iterator[str]:
    for key, value in mapping.items():
        here = below(path, key)
        items = [origins.get(below(here, index)) for index in range(len(value))] if isinstance(value, list) else []
        if isinstance(value, dict) and value:
            yield heading(key, depth)
            yield from _lines(value, here, depth + 1, origins)
        elif {origin.file for origin in items if origin} - {origins.get(here, Origin("")).file}:  # several files' own
            yield heading(key, depth)
            for item, origin in zip(value, items, strict=True):
                yield from entry(None, item, depth + 1, str(origin or ""))
        else:
            yield from entry(key, value, depth, str(origins.get(here, "")))
