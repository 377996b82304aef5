"""The limits that a partition's QOS sets for one job."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hpcgen.schedulers.survey import optional
from hpcgen.units import parse_duration, parse_size

# A job must also fit alone into what its user, its account and all jobs may hold together.
_FIELDS = ("Name", "MaxWall", "MinTRESPerJob", "MaxTRESPerNode", "MaxTRESPerJob", "MaxTRESPU", "MaxTRESPA", "GrpTRES")

Amounts = dict[str, int]
"""By Slurm's name for each resource. Memory is in megabytes."""


class Qos(NamedTuple):
    seconds: int | None
    least: Amounts
    most_per_node: Amounts
    most: Amounts


NO_QOS = Qos(None, {}, {}, {})


def read_qos() -> dict[str, Qos]:
    """None at all where sacctmgr does not answer."""
    listing = optional(["sacctmgr", "--noheader", "--parsable2", "show", "qos", f"format={','.join(_FIELDS)}"]) or ""
    rows = [line.split("|") for line in listing.splitlines() if line.count("|") == len(_FIELDS) - 1]
    return {
        name: Qos(seconds_in(time), _amounts([least]), _amounts([per_node]), _amounts(most))
        for name, time, least, per_node, *most in rows
    }


def seconds_in(time: str) -> int | None:
    """None where Slurm prints that there is no limit."""
    return parse_duration(time) if re.search("[1-9]", time) else None


def _amounts(lists: Iterable[str]) -> Amounts:
    """The smallest amount of each resource in lists like `cpu=8,gres/gpu=2,mem=1.50T`."""
    found: Amounts = {}
    for name, number, unit in re.findall(r"([^,=]+)=([\d.]+)([KMGT]?)(?=,|$)", ",".join(lists)):
        if name == "mem" and float(number):
            amount = parse_size(number + (unit or "M"))
        else:
            amount = int(float(number) * 1024 ** " KMGT".index(unit or " "))
        found[name] = min(amount, found.get(name, amount))
    return found
