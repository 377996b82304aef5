"""Which release of LSF brought each feature."""

import re
from collections.abc import Iterator, Sequence

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers.lsf import LsfSettings

# Where IBM's notes leave a doubt, the later one.
SINCE = {
    "affinity[]": (9, 1, 1, 0),
    "-env": (9, 1, 3, 0),
    "-ti": (9, 1, 3, 0),
    "a unit in an amount": (10, 1, 0, 2),
    "-Ne": (10, 1, 0, 3),
    "-gpu": (10, 1, 0, 3),
    "gtile": (10, 1, 0, 6),
    "gmodel": (10, 1, 0, 6),
    "gmem": (10, 1, 0, 6),
    "nvlink": (10, 1, 0, 6),
    "mps per socket or GPU": (10, 1, 0, 8),
    "/host": (10, 1, 0, 9),
    "glink": (10, 1, 0, 11),
    "gvendor": (10, 1, 0, 11),
    "mig": (10, 1, 0, 12),
}
# How a directive that uses one starts.
_SIGNS = {
    "affinity[]": r"-R .*\baffinity *\[",
    "a unit in an amount": r"(?:-[MCSv] |-R .*\b(?:mem|swp) *[<=>]+ *)[0-9.]+[KMGTkmgt]",
    "mps per socket or GPU": "-gpu .*mps=per_",
    "/host": "-(?:R|gpu) .*[0-9KMGTB]/host",
    **{option: f"{option} " for option in ("-env", "-ti", "-gpu")},
    **{key: rf"-gpu .*\b{key}=" for key in ("gtile", "gmodel", "gmem", "nvlink", "glink", "gvendor", "mig")},
}


def has(settings: LsfSettings, feature: str) -> bool:
    return settings.version >= SINCE[feature]


def require(settings: LsfSettings, feature: str) -> None:
    if not has(settings, feature):
        raise _lack(settings, feature)


def too_new(header: Sequence[Directive], settings: LsfSettings) -> Iterator[tuple[int, BadValue]]:
    """Each use of a feature that the site's release lacks, with its place in the header."""
    for place, (option, value, _) in enumerate(header):
        for feature, sign in _SIGNS.items():
            if not has(settings, feature) and re.match(sign, f"{option} {value or ''}"):
                yield place, _lack(settings, feature)


def _lack(settings: LsfSettings, feature: str) -> BadValue:
    needed, version = (".".join(map(str, numbers)) for numbers in (SINCE[feature], settings.version))
    message = f"{feature} needs LSF {needed}, but the profile is for {version}"
    return BadValue(message, "Remove it, or correct `lsf.version` in the profile.")
