"""Which hosts, slots and GPUs a job gets."""

import math
from dataclasses import dataclass, field

from .site import LAUNCH_NODE


@dataclass
class Share:
    """One job's part of one host."""

    host: str
    slots: int = 0
    cores: int = 0
    memory_mb: float = 0
    gpus: list[str] = field(default_factory=list)
    shares_gpus: bool = False
    whole_host: bool = False


def place(request, site, taken):
    """Return {host: Share} beside the shares already taken; empty if the job must wait."""
    others = {name: [share for share in taken if share.host == name] for name in request.candidates}
    if request.nodes:
        return _whole_hosts(request.nodes, site, [name for name in others if not others[name]])

    def share(name, slots):
        return _share(request, name, site.hosts[name], slots, others[name])

    step = request.tasks if "hosts" in request.span else request.span.get("ptile") or request.span.get("block", 1)
    shares, left = {}, request.tasks
    for name in others:
        sizes = [min(step, left)]
        if not request.span.keys() & {"hosts", "ptile"}:
            sizes = [min(size, left) for size in range(step, site.hosts[name].slots + step, step)]
        # Without span[] nothing keeps slots together or even: leave one alone wherever the rest fit elsewhere.
        elsewhere = sum(site.hosts[other].slots for other in list(others)[list(others).index(name) + 1 :])
        if not request.span and not taken and left - 1 <= elsewhere // request.cores_per_task:
            sizes = [1]
        if fitting := next(filter(None, (share(name, size) for size in reversed(sizes))), None):
            shares[name] = fitting
            left -= fitting.slots
        if not left:
            return shares
    return {}


def _whole_hosts(count, site, idle):
    if len(idle) < count:
        return {}
    shares = {LAUNCH_NODE: Share(LAUNCH_NODE, slots=1)}
    for name in idle[:count]:
        host = site.hosts[name]
        shares[name] = Share(name, host.slots, host.slots, host.memory_mb, host.gpu_list, whole_host=True)
    return shares


def _share(request, name, host, slots, others):
    def amount(number, per):
        return {"slot": number * slots, "host": number, "job": number * slots / request.tasks}[per]

    cores, memory = slots * request.cores_per_task, amount(*request.memory)
    count = math.ceil(amount(*request.gpu_count))
    users = {gpu: [other for other in others if gpu in other.gpus] for gpu in host.gpu_list}
    usable = [gpu for gpu in users if all(request.shares_gpus and other.shares_gpus for other in users[gpu])]
    # gmodel may be a whole name, or only the brand or the type.
    usable = [gpu for gpu in usable if request.gpu.get("gmodel", "").partition("-")[0] in host.model_of(gpu)]
    if (
        any(request.exclusive or other.whole_host for other in others)
        or cores + sum(other.cores for other in others) > host.slots
        or memory + sum(other.memory_mb for other in others) > host.memory_mb
        or count > len(usable)
    ):
        return None
    gpus = sorted(usable, key=lambda gpu: len(users[gpu]))[:count]
    return Share(name, slots, cores, memory, gpus, request.shares_gpus, request.exclusive)
