"""Lists of environment modules, in which a later layer may replace or drop what an earlier one loads."""

import re
from typing import Any, TypeVar

from hpcgen.spec import fields

T = TypeVar("T")

# Like 12, 4.1.5-GCC-12.3.0, v2, 2023a, R2024b or a hidden .1.0. In lib/hdf5 and bio/3d-dna there is none.
_VERSION = re.compile(r"\.?(?:v?\d+(?:[._+-].*)?|[Rr]?\d{4}[a-z]\b.*)|default|latest")


def package(module: str) -> str:
    """The module's name without its version."""
    first, *rest = module.split("/")
    return "/".join([first, *(part for part in rest if part and not _VERSION.fullmatch(part))])


def layered(lower: list[tuple[Any, T]], upper: list[tuple[Any, T]]) -> list[tuple[Any, T]]:
    """Each module comes with a tag that follows it. A `-NAME` that drops nothing stays, so that it can be told of."""
    result: dict[int, tuple[Any, T]] = {}
    places: dict[str, set[int]] = {}
    replaceable: dict[str, list[int]] = {}
    for place, (module, tag) in enumerate([*lower, *upper]):
        is_later = place >= len(lower)
        if not isinstance(module, str):  # which validation reports
            result[place] = module, tag
        elif module.startswith("-"):
            named = places.pop(module[1:], set()) if is_later else set()
            dropped = [each for each in named if each in result and module[1:] in _names(result[each][0])]
            for each in dropped:
                del result[each]
            result |= {} if dropped else {place: (module, tag)}
        else:
            if not is_later:
                replaceable.setdefault(package(module), []).append(place)
            elif earlier := [each for each in replaceable.pop(package(module), ()) if each in result]:
                # It keeps the place, since what was listed after it may need it.
                place = earlier[0]
                for each in earlier[1:]:
                    del result[each]
            result[place] = module, tag
            for name in _names(module):
                places.setdefault(name, set()).add(place)
    return list(result.values())


def _names(module: str) -> set[str]:
    """Those by which it can be dropped."""
    return {module, package(module), module.partition("/")[0]}


def to_load(value: Any) -> tuple[str, ...]:
    names = fields.several(fields.line, fields.split_commas)(value)
    return tuple(name for name in names if not name.startswith("-"))
