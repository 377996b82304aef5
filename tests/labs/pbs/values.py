"""The types of resources: what each accepts, how it is shown, and how it compares."""

import re

_SIZE = re.compile(r"(\d+)([kmgtp]?)([bw]?)", re.IGNORECASE)
_PREFIXES = ["", "k", "m", "g", "t", "p"]
_BOOLEANS = dict.fromkeys(("true", "t", "y", "1"), "True") | dict.fromkeys(("false", "f", "n", "0"), "False")


def seconds(text):
    total = 0
    for part in text.split(":"):
        total = total * 60 + float(part)
    return int(total + 0.5)


def clock(total):
    return f"{total // 3600:02}:{total // 60 % 60:02}:{total % 60:02}"


def size_in_bytes(text):
    count, prefix, unit = _SIZE.fullmatch(text.lower()).groups()
    return int(count) * 1024 ** _PREFIXES.index(prefix) * (8 if unit == "w" else 1)


def normal(kind, text):
    """The value as PBS shows it, or None if it is not of this kind."""
    if kind == "long":
        return str(int(text)) if re.fullmatch(r"\+?\d+", text, re.ASCII) else None
    if kind == "duration":
        return clock(seconds(text)) if re.fullmatch(r"(\d+:){0,2}\d+(\.\d*)?", text, re.ASCII) else None
    if kind == "size":
        found = _SIZE.fullmatch(text.lower())
        return found and f"{int(found[1])}{found[2]}{found[3] or 'b'}"
    if kind == "boolean":
        return _BOOLEANS.get(text.lower())
    return text


def amount(kind, value):
    return {"long": int, "duration": seconds, "size": size_in_bytes}[kind](str(value))


def total(kind, values):
    """Sizes add up in the smallest of their units."""
    whole = sum(amount(kind, value) for value in values)
    if kind == "long":
        return str(whole)
    unit = min((value.lstrip("0123456789") for value in values), key=lambda unit: size_in_bytes(f"1{unit}"))
    return f"{whole // size_in_bytes(f'1{unit}')}{unit}"
