"""Turns what -l said into chunks and a Resource_List, and holds that to a queue's limits."""

import re
from dataclasses import dataclass

from .site import Refusal
from .values import amount, normal, size_in_bytes, total

_JOB_WIDE = dict.fromkeys(("walltime", "cput", "pcput", "min_walltime", "max_walltime"), "duration")
_JOB_WIDE |= dict.fromkeys(("pmem", "pvmem", "file"), "size") | {"nice": "long", "nodect": "long"}
_JOB_WIDE |= dict.fromkeys(("select", "place", "nodes", "software"), "string")
_IN_CHUNK = dict.fromkeys(("ncpus", "mpiprocs", "ompthreads", "naccelerators"), "long")
_IN_CHUNK |= {"mem": "size", "vmem": "size", "accelerator": "boolean"}
_IN_CHUNK |= dict.fromkeys(("arch", "host", "vnode", "accelerator_model"), "string")
_SUMMED = ("mem", "mpiprocs", "naccelerators", "ncpus", "ngpus", "vmem")
_PLACE_PARTS = ("free|pack|scatter|vscatter", "excl|exclhost|shared", r"group=\w+")
_ILLEGAL = "Illegal attribute or resource value"


@dataclass(frozen=True)
class Chunk:
    """One unit of select=. Its .resources are those that it named, with ncpus, as PBS shows them."""

    resources: dict[str, str]

    @property
    def ncpus(self):
        return int(self.resources["ncpus"])

    @property
    def ngpus(self):
        return int(self.resources.get("ngpus", 0))

    @property
    def mpiprocs(self):
        return int(self.resources.get("mpiprocs", 1 if self.ncpus else 0))

    @property
    def ompthreads(self):
        return int(self.resources.get("ompthreads", self.ncpus))

    @property
    def mem(self):
        """In bytes."""
        return size_in_bytes(self.resources.get("mem", "0"))


def _chunk_kinds(site):
    kinds = {name: "string" for host in site.hosts.values() for name in host.resources}
    if any(host.ngpus is not None for host in site.hosts.values()):
        kinds["ngpus"] = "long"
    return kinds | _IN_CHUNK | site.chunk_resources


def _kinds(site):
    return _JOB_WIDE | site.job_resources | _chunk_kinds(site)


def understand(asked, site):
    """Return the Resource_List and the chunks."""
    listed = {name: _job_wide_value(name, text, site) for name, text in asked.items()}
    listed = {name: value for name, value in listed.items() if value}  # a bare name, such as wd, is dropped
    per_chunk = {name: value for name, value in listed.items() if name in _chunk_kinds(site)}
    if "nodes" in listed and ("select" in listed or "place" in listed):
        raise Refusal(6, "Cannot be used with select or place: nodes")
    if per_chunk and ("select" in listed or "place" in listed):
        name = next(iter(per_chunk))
        raise Refusal(5, f'"-lresource=" cannot be used with "select" or "place", resource is: {name}')
    if "select" in listed:
        listed.setdefault("place", "free")
    elif "place" in listed:
        raise Refusal(7, 'Cannot have "place" without "select"')
    elif "nodes" in listed:
        listed |= {"select": _select_for_nodes(listed["nodes"], listed.get("mem")), "place": "scatter"}
    else:
        pairs = sorted(({"ncpus": "1"} | per_chunk).items())
        listed |= {"select": "1" + "".join(f":{name}={value}" for name, value in pairs), "place": "pack"}
    chunks = [chunk for part in listed["select"].split("+") for chunk in _chunks(part, site)]
    for name in _SUMMED:
        if values := [chunk.resources[name] for chunk in chunks if name in chunk.resources]:
            listed[name] = total(_kinds(site)[name], values)
    return listed | {"nodect": str(len(chunks))}, chunks


def _job_wide_value(name, text, site):
    if name not in _kinds(site):
        raise Refusal(187, f"Unknown resource Resource_List.{name}")
    value = text and normal(_kinds(site)[name], text)
    if value is None or (name == "place" and not _is_placement(value)):
        raise Refusal(166, f"{_ILLEGAL} Resource_List.{name}")
    return value


def _is_placement(text):
    words = text.split(":")
    counts = [sum(bool(re.fullmatch(form, word)) for word in words) for form in _PLACE_PARTS]
    return max(counts) == 1 and sum(counts) == len(words)


def _chunks(text, site):
    words = text.split(":")
    count = int(words.pop(0)) if words[0].isdecimal() else 1
    if not count:
        raise Refusal(166, _ILLEGAL)
    resources = {}
    for name, sign, value in (word.partition("=") for word in words):
        if not (name and sign and value):
            raise Refusal(166, f"{_ILLEGAL} Resource_List.select")
        if name not in _kinds(site):
            raise Refusal(187, f"Unknown resource: {name}")
        if name not in _chunk_kinds(site):
            raise Refusal(4, f'Resource invalid in "select" specification: {name}')
        if name in resources:
            raise Refusal(12, f"duplicated resource within a section of a select specification, resource is: {name}")
        resources[name] = normal(_kinds(site)[name], value)
        if resources[name] is None:
            raise Refusal(166, f"{_ILLEGAL} select.{name}")
    resources.setdefault("ncpus", "1")
    return [Chunk(resources)] * count


def _select_for_nodes(text, mem):
    """Torque's form. Its mem is for the whole job, and a word with no value is a boolean resource."""
    parts = [part.split(":") for part in text.split("+")]
    counts = [int(words[0]) if words[0].isdecimal() else 1 for words in parts]
    selects = []
    for count, (first, *words) in zip(counts, parts, strict=True):
        if not count or not all(re.fullmatch(r"ppn=\d+|\w+", word) for word in words):
            raise Refusal(241, "node(s) specification error")
        ppn = next((word[4:] for word in words if word.startswith("ppn=")), None)
        select = f"{count}:ncpus={ppn or 1}" + ("" if first.isdecimal() else f":host={first}")
        select += "".join(f":{word}=True" for word in words if "=" not in word)
        select += f":mem={size_in_bytes(mem) // 1024 // sum(counts)}KB" if mem else ""
        selects.append(select + (f":mpiprocs={ppn}" if ppn else ""))
    return "+".join(selects)


def is_within_limits(listed, queue, site):
    """A resource that the job does not name breaks no limit."""
    return not any(
        sign * (amount(_kinds(site)[name], listed[name]) - amount(_kinds(site)[name], limit)) > 0
        for sign, limits in ((1, queue.max), (-1, queue.min))
        for name, limit in limits.items()
        if name in listed
    )


def with_defaults(listed, queue, site):
    """Where a queue has no default, its maximum serves as one."""
    defaults = {name: normal(_kinds(site)[name], str(value)) for name, value in (queue.max | queue.default).items()}
    return defaults | listed
