"""The hosts of the live LSF cluster, and those that a queue may use."""

import re

from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.survey import Host, optional
from hpcgen.units import parse_size

# With these, a user chooses the columns of a listing, and a default queue of their own.
USERS_OWN = ("LSB_BHOSTS_FORMAT", "LSB_BQUEUES_FORMAT", "LSF_LSHOSTS_FORMAT", "LSB_DEFAULTQUEUE")

Row = dict[str, str]


def read_hosts() -> dict[str, Host]:
    """Those that run jobs."""
    hardware = {row["HOST_NAME"]: row for row in _rows(ask(["lshosts", "-w"], hide=USERS_OWN).checked())}
    servers = {row["HOST_NAME"]: row for row in _bhosts()}
    # lshosts knows no groups, so it has the hosts that bhosts may still condense.
    gpus = _models(_rows(optional(["lshosts", "-gpu", "-w"], USERS_OWN)), "GPU_MODEL")
    gpus |= _models(_bhosts("-gpu"), "MODEL")
    hosts = {}
    for name, row in hardware.items():
        if (name in servers or not servers) and (cpus := _slots(row, servers.get(name, {}))):
            memory = parse_size(row["MAXMEM"]) if re.fullmatch(r"[1-9][\d.]*[KMGT]", row.get("MAXMEM", "")) else None
            own = sorted(gpus.get(name, []))
            hosts[name] = Host(cpus, memory, len(own) if gpus else None, tuple(own))
    return hosts


def _bhosts(*options: str) -> list[Row]:
    """Without -X, a condensed group stands in place of its hosts. Not every release takes -X with every option."""
    words = ["bhosts", *options, "-w"]
    return _rows(optional([*words, "-X"], USERS_OWN) or optional(words, USERS_OWN))


def _rows(table: str | None) -> list[Row]:
    """The rows below the heading, by column. Only a host's first row names it."""
    heading: list[str] = []
    rows: list[Row] = []
    for line in filter(str.strip, (table or "").splitlines()):
        if line.startswith("HOST_NAME"):
            heading = line.upper().split()
        elif heading:
            host = [rows[-1]["HOST_NAME"]] if line[0].isspace() and rows else []
            rows.append(dict(zip(heading, host + line.split(), strict=False)))
    return rows


def _models(rows: list[Row], column: str) -> dict[str, list[str]]:
    """The model of each GPU, by host."""
    models: dict[str, list[str]] = {}
    for row in rows:
        if row.get(column, "-") != "-":
            models.setdefault(row["HOST_NAME"], []).append(row[column])
    return models


def _slots(hardware: Row, server: Row) -> int:
    cpus, slots = hardware.get("NCPUS", ""), server.get("MAX", "")
    if server.get("STATUS") == "unavail" and not cpus.isdecimal():
        return 0  # LSF has not heard from it, so its slots may be a placeholder
    return next((int(text) for text in (slots, cpus) if text.isdecimal()), 0)


def read_groups() -> dict[str, list[str]]:
    rows = [line.split() for line in (optional(["bmgroup", "-r", "-w"]) or "").splitlines() if line.strip()]
    return {row[0]: row[1:] for row in rows}


def members(names: list[str], hosts: dict[str, Host], groups: dict[str, list[str]]) -> list[str]:
    """The hosts in a list like `racks/+2 ~h2`. None at all if a group is unknown: a part would refuse good jobs."""
    wanted: set[str] = set()
    barred: set[str] = set()
    for word in (re.split("[+!]", name)[0] for name in names):
        name = word.strip("~/")
        if name in groups:
            found = members(groups[name], hosts, {})
        elif word.endswith("/"):
            return []
        else:
            found = list(hosts) if name in ("all", "others") else [name]
        (barred if word.startswith("~") else wanted).update(found)
    return [host for host in hosts if host in wanted and host not in barred]
