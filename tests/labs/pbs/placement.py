"""Puts chunks on hosts."""

from dataclasses import dataclass

from .resources import Chunk
from .values import size_in_bytes


class NoRoom(Exception):
    """The message is the reason that the job's comment gives."""


@dataclass(frozen=True)
class Share:
    """A chunk on a host."""

    host: str
    chunk: Chunk
    gpus: tuple[int, ...]
    is_exclusive: bool = False


def available(host):
    return {"ncpus": host.ncpus, "ngpus": host.ngpus or 0, "mem": size_in_bytes(host.mem)}


def free_gpus(name, site, taken):
    busy = {gpu for share in taken if share.host == name for gpu in share.gpus}
    return tuple(gpu for gpu in range(site.hosts[name].ngpus or 0) if gpu not in busy)


def place(request, site, taken):
    """A share for each chunk, on the first host that has room."""
    words = request.resources["place"].split(":")
    is_exclusive = "excl" in words or "exclhost" in words
    closed = {share.host for share in taken if is_exclusive or share.is_exclusive}
    hosts = [name for name in site.hosts if name not in closed]
    scatter = "scatter" in words or "vscatter" in words
    failure = NoRoom("Not enough free nodes available")
    for candidates in [[name] for name in hosts] if "pack" in words else [hosts]:
        shares = []
        try:
            for chunk in request.chunks:
                used = {share.host for share in shares} if scatter else ()
                host = _first_fit(chunk, [name for name in candidates if name not in used], site, taken + shares)
                shares.append(Share(host, chunk, free_gpus(host, site, taken + shares)[: chunk.ngpus], is_exclusive))
        except NoRoom as error:
            failure = error
        else:
            return shares
    raise failure


def _first_fit(chunk, hosts, site, taken):
    reason = "Not enough free nodes available"
    for name in hosts:
        if not (lacking := _shortage(chunk, name, site, taken)):
            return name
        reason = f"Insufficient amount of resource: {lacking} "
    raise NoRoom(reason)


def _shortage(chunk, name, site, taken):
    host = site.hosts[name]
    for resource, whole in available(host).items():
        used = sum(getattr(share.chunk, resource) for share in taken if share.host == name)
        if used + getattr(chunk, resource) > whole:
            return resource
    # The scheduler ignores a resource that no host declares.
    labels = {label: None for each in site.hosts.values() for label in each.resources}
    labels |= host.resources | {"host": name, "vnode": name, "arch": "linux"}
    return next((label for label, value in labels.items() if chunk.resources.get(label, value) != value), None)


def why_not(request, site, reason):
    """The comment of a job that has no room now."""
    try:
        place(request, site, [])
    except NoRoom as lasting:
        for resource in ("ncpus", "ngpus"):
            asked = sum(getattr(chunk, resource) for chunk in request.chunks)
            whole = sum(available(host)[resource] for host in site.hosts.values())
            if asked > whole:
                return f"Can Never Run: Insufficient amount of resource: {resource} (R: {asked} A: {whole} T: {whole})"
        return f"Can Never Run: {str(lasting).replace('free', 'total')}"
    return f"Not Running: {reason}"


def exec_host(shares, taken):
    """Each chunk has a number on its host."""
    hosts, parts = [share.host for share in taken], []
    for share in shares:
        cpus = "" if share.chunk.ncpus == 1 else f"*{share.chunk.ncpus}"
        parts.append(f"{share.host}/{hosts.count(share.host)}{cpus}")
        hosts.append(share.host)
    return "+".join(parts)


def exec_vnode(shares):
    def amounts(chunk):
        values = {"ncpus": chunk.ncpus, "ngpus": chunk.ngpus, "mem": f"{-(-chunk.mem // 1024)}kb"}
        return "".join(f":{name}={values[name]}" for name in chunk.resources if name in values)

    return "+".join(f"({share.host}{amounts(share.chunk)})" for share in shares)
