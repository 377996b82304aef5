"""The names that people use for GPUs, from those that a scheduler has from the driver or the admin."""

import re
from collections import Counter
from collections.abc import Iterable

_BRANDS = re.compile(r"^(?:nvidia|tesla|geforce|quadro|amd|instinct|radeon|[_-])+")
_AMD = re.compile(r"amd|instinct|radeon|vega|gfx\d|^mi[_-]?\d", re.IGNORECASE)
_MIG_SLICE = re.compile(r"(?:\dc\.)?\dg[._-]\d+gb(?:[+.-]\w+)?$")
# LSF drops the spaces of "H100 80GB". Only the sizes that GPUs come in tell where the model's number ends.
_GLUED_MEMORY = re.compile(r"(?<=\d)(?:[1-9]\d?|1\d\d|256|288|480)g")
_MODEL = re.compile(
    r"(?:[rg]tx[_-]?(?:pro[_-]?|a)?|(?<![a-z])[a-z]{1,2})\d+(?:[_-]?(?:ti|ada|super)|s(?!xm)|[ax]|[dgl](?![a-z]))?"
)


def is_amd(model: str) -> bool:
    return bool(_AMD.search(model))


def is_mig_slice(model: str) -> bool:
    return bool(_MIG_SLICE.search(model))


def short_names(models: Iterable[str]) -> dict[str, str]:
    """`a100` for NVIDIAA100_SXM4_80GB; `a100_sxm4_80gb` if there is another A100; failing that, the name as it is."""
    names = {model: _shortest(model) for model in sorted(set(models))}
    for longer in (_without_brand, str):
        uses = Counter(names.values())
        names = {model: name if uses[name] == 1 else longer(model) for model, name in names.items()}
    return names


def _without_brand(model: str) -> str:
    name = _BRANDS.sub("", model.lower())
    return name or model.lower()


def _shortest(model: str) -> str:
    name = _without_brand(model)
    # A slice must never pass for the whole GPU.
    if mig := _MIG_SLICE.search(name):
        return mig[0]
    found = None if "mig" in name else _MODEL.search(_GLUED_MEMORY.sub("_", name))
    return re.sub("[_-]", "", found[0]) if found else name
