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
    return "".join(f"{line}\n" for line in (*chain, *_lines(data, "", 0, origins)))


def _lines(mapping: dict[str, Any], path: str, depth: int, origins: dict[str, Origin]) -> Iterator[str]:
    for key, value in mapping.items():
        here = below(path, key)
        items = [origins.get(below(here, index)) for index in range(len(value))] if isinstance(value, list) else []
        if isinstance(value, dict) and value:
            yield heading(key, depth)
            yield from _lines(value, here, depth + 1, origins)
        elif len({origin.file for origin in items if origin}) > 1:  # each file has added to it
            yield heading(key, depth)
            for item, origin in zip(value, items, strict=True):
                yield from entry(None, item, depth + 1, str(origin or ""))
        else:
            yield from entry(key, value, depth, str(origins.get(here, "")))
