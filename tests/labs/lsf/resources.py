"""The languages of -gpu and -R."""

import re

from .site import MB_PER_UNIT, Refusal

_SIZE = r"(\d+(?:\.\d+)?)(?:([KMGT])B?)?"
_COUNT = r"[1-9]\d*"
# Each key's forms, with the fix pack that brought them.
_GPU_KEYS = {
    "num": {_COUNT: 3, rf"{_COUNT}/(host|task)": 9},
    "mode": {"shared|exclusive_process": 3},
    "mps": {"yes|no": 3, "(yes|per_socket|per_gpu)(,shared?)?": 8, "(yes|per_socket|per_gpu)(,shared?)?,nocvd": 10},
    "j_exclusive": {"yes|no": 3},
    "gmodel": {r"\w+(-\d+(\.\d+)?[MGT]B?)?": 6},
    "gmem": {_SIZE: 6},
    "gtile": {rf"{_COUNT}|'!'|!": 6},
    "nvlink": {"yes": 6},
    "aff": {"yes|no": 8},
    "block": {"yes|no": 10},
    "gpack": {"yes|no": 10},
    "gvendor": {"amd|nvidia": 11},
    "glink": {"yes": 11},
    "mig": {"[12347]|[12347]/1|[2347]/2|[37]/3|[47]/4|7/7": 12},
}
_CONFLICTS = [
    ("gvendor=amd", "mode=exclusive_process"),
    ("gvendor=amd", "mps=(?!no)"),
    ("glink=", "nvlink="),
    ("gpack=yes", "mode=exclusive_process"),
    ("block=yes", "aff=yes"),
    ("mode=exclusive_process", "j_exclusive=no"),
]
LEGACY_GPU_RESOURCES = {
    "ngpus_shared": "shared",
    "ngpus_excl_p": "exclusive_process",
    "ngpus_excl_t": "exclusive_thread",
}
_SECTION = re.compile(r"\s*(\w+)\[([^\[\]]*)\]\s*")


def megabytes(text, site):
    found = re.fullmatch(_SIZE, text, re.IGNORECASE)
    if not found:
        raise Refusal(f"{text}: Bad memory size")
    if found[2] and not site.has_fix_pack(2):
        raise Refusal(f"{text}: Bad memory size, since units need 10.1.0.2")
    return float(found[1]) * MB_PER_UNIT[f"{found[2].upper()}B" if found[2] else site.memory_unit]


def gpu_keys(text, site):
    if site.syntax == "N":
        raise Refusal("-gpu: illegal option without LSB_GPU_NEW_SYNTAX")
    keys = {}
    for item in [] if text == "-" else text.split(":"):
        key, _, value = item.partition("=")
        since = [pack for form, pack in _GPU_KEYS.get(key, {}).items() if re.fullmatch(form, value, re.ASCII)]
        if not since or key in keys:
            raise Refusal(f"{item}: Bad GPU requirement")
        if not site.has_fix_pack(since[0]) or (since[0] >= 6 and site.syntax != "extend"):
            raise Refusal(f"{item}: GPU requirement needs 10.1.0.{since[0]} and LSB_GPU_NEW_SYNTAX=extend")
        if key == "nvlink" and site.has_fix_pack(11):
            raise Refusal("nvlink: GPU requirement is obsolete, use glink")
        keys[key] = value
    for pair in _CONFLICTS:
        clash = [item for pattern in pair for item in text.split(":") if re.match(pattern, item)]
        if len(clash) == 2:
            raise Refusal(f"GPU requirement {clash[0]} conflicts with {clash[1]}")
    return keys


def bad_syntax(text):
    return Refusal(f"{text}: Bad resource requirement syntax")


def sections(strings):
    """Merge -R strings into {section: text}."""
    merged = {}
    for string in strings:
        # Only the selection may go without its name, and it must come first.
        bare, named = re.fullmatch(r"(.*?)((?:\b\w+\[.*)?)", string, re.DOTALL).groups()
        found = [("select", bare.strip())] * bool(bare.strip()) + _SECTION.findall(named)
        names = [name for name, _ in found]
        if not found or _SECTION.sub("", named) or "select" in names[1:] or len(set(names)) < len(names):
            raise bad_syntax(string)
        for name, text in found:
            joint = {"select": " && ", "order": ":", "same": ":", "rusage": ":"}.get(name)
            if not text or not (joint or (name in ("span", "affinity", "cu") and name not in merged)):
                raise bad_syntax(string)
            merged[name] = merged[name] + joint + text if name in merged else text
    if not re.fullmatch(r"[\w\s.&|!=<>()'\"+*/-]*", merged.get("select", ""), re.ASCII):
        raise bad_syntax(merged["select"])
    return merged


def rusage(text, site):
    """Return {resource: (amount, scope or None)}."""
    reserved = {}
    for item in re.split("[:,]", text) if text else []:
        found = re.fullmatch(r"\s*(\w+)=(\d[\w.]*)(?:/(host|task|job))?\s*", item)
        if not found or found[1] in reserved or (found[3] and not site.has_fix_pack(9)):
            raise bad_syntax(item)
        name = found[1]
        if name.startswith("ngpus_"):
            known = LEGACY_GPU_RESOURCES if site.syntax == "N" else ["ngpus_physical"]
            if name not in known or not found[2].isdigit():
                raise Refusal(f"{item}: GPU resource is not allowed with LSB_GPU_NEW_SYNTAX={site.syntax}")
        reserved[name] = found[2], found[3]
    return reserved


def span(text):
    if not text:
        return {}
    if not re.fullmatch(rf"hosts=1|(ptile|block)={_COUNT}", text):
        raise bad_syntax(f"span[{text}]")
    key, value = text.split("=")
    return {key: int(value)}


def cores_per_task(affinity):
    if not affinity:
        return 1
    unit = rf"(?:core|thread)\(({_COUNT})(?:,[\w=(), ]+)?\)(?:\*({_COUNT}))?"
    found = re.fullmatch(rf"{unit}(?::(?:cpubind|membind|distribute)=[\w()=]+)*", affinity)
    if not found:
        raise bad_syntax(f"affinity[{affinity}]")
    return int(found[1]) * int(found[2] or 1)
