"""From bsub's options to what the job asks for."""

import math
import os
import re
import signal
from dataclasses import dataclass, field

from . import resources
from .placement import place
from .site import MB_PER_UNIT, Refusal

_LONGEST = dict.fromkeys(("-J", "-o", "-oo", "-e", "-eo", "-cwd", "-outdir", "-env"), 4094) | {"-P": 511, "-u": 511}
_SINCE = {"-env": (9, 1, 3), "-ti": (9, 1, 3), "-Ne": (10, 1, 0, 3)}
_ALLOC_FLAGS = {"gpumps", "gpudefault", "smt1", "smt2", "smt4", "nvme"}


@dataclass
class Request:
    options: dict  # every option as bsub read it, such as {"-P": "proj", "-x": True, "-R": [...]}
    name: str = ""
    queue: str = ""
    minutes: int | None = None
    output: str | None = None
    error: str | None = None
    indices: list[int] = field(default_factory=list)  # empty outside arrays
    at_once: int | None = None
    warning: tuple[signal.Signals, int] | None = None  # with its lead in minutes
    requeue_on: set[int] = field(default_factory=set)

    tasks: int = 1
    nodes: int | None = None  # -nnodes
    exclusive: bool = False
    candidates: list[str] = field(default_factory=list)
    sections: dict[str, str] = field(default_factory=dict)  # of the merged -R strings
    span: dict[str, int] = field(default_factory=dict)
    cores_per_task: int = 1
    gpu: dict[str, str] = field(default_factory=dict)  # the -gpu keys, or their equivalent in the legacy syntax
    gpu_count: tuple[int, str] = (0, "host")  # and what it is per: slot, host or job
    memory: tuple[float, str] = (0, "host")  # likewise, in MB
    limit_mb: float | None = None  # -M, rounded up to the site's unit

    # By host, were the job placed on the idle cluster. All are empty if it can never start.
    slots: dict[str, int] = field(default_factory=dict)
    gpus: dict[str, int] = field(default_factory=dict)
    memory_mb: dict[str, float] = field(default_factory=dict)
    host_limit_mb: dict[str, float] = field(default_factory=dict)  # -M, times the slots where it counts per slot

    @property
    def shares_gpus(self):
        return self.gpu.get("mode", "shared") == "shared" and self.gpu.get("j_exclusive", "no") == "no"


def read_request(options, site, environment):
    """Check the options against the site. The environment is the one the job will have."""
    for name, longest in _LONGEST.items():
        if len(os.fsencode(options.get(name, ""))) > longest:
            raise Refusal(f"{name}: value is longer than {longest} characters")
    for name, version in _SINCE.items():
        if name in options and tuple(map(int, site.version.split("."))) < version:
            raise Refusal(f"{name}: illegal option")
    for first, second in (("-o", "-oo"), ("-e", "-eo"), ("-r", "-rn"), ("-H", "-K")):
        if first in options and second in options:
            raise Refusal(f"{first} and {second} cannot be used together")
    if not options.get("-L", "/").startswith("/"):
        raise Refusal("-L: the login shell must be an absolute path")
    request = Request(options, output=options.get("-o") or options.get("-oo"))
    request.error = options.get("-e") or options.get("-eo")
    for read in (_read_name, _read_times, _read_requeue, _read_size, _read_resources, _read_queue):
        read(request, options, site)
    if environment.get("LSB_START_JOB_MPS", "").upper() == "Y" and request.gpu:
        if request.gpu.get("mode") == "exclusive_thread":
            raise Refusal("LSB_START_JOB_MPS is not supported with ngpus_excl_t")
        request.gpu.setdefault("mps", "yes")
    for host, share in place(request, site, taken=[]).items():
        request.slots[host] = share.slots
        request.gpus[host] = len(share.gpus)
        request.memory_mb[host] = share.memory_mb
        if request.limit_mb:
            per_slot = site.limit_scope == "slot" and "-hl" not in options
            request.host_limit_mb[host] = request.limit_mb * (share.slots if per_slot else 1)
    return request


def _match(pattern, text, complaint):
    found = re.fullmatch(pattern, text, re.ASCII)
    if not found:
        raise Refusal(complaint)
    return found


def _read_name(request, options, site):
    if "-J" not in options:
        return
    request.name, ranges, limit = _match(
        r"([^\[\]]+)(?:\[([^\[\]]+)\](?:%([1-9]\d*))?)?", options["-J"], "Bad job name"
    ).groups()
    request.at_once = limit and int(limit)
    for item in ranges.split(",") if ranges else []:
        first, last, step = _match(r"(\d+)(?:-(\d+)(?::([1-9]\d*))?)?", item, "Bad job name").groups()
        indices = range(int(first), int(last or first) + 1, int(step or 1))
        if indices.stop - 1 > site.max_array_index:
            raise Refusal("Job array index too large")
        if not indices or 0 in indices or set(indices) & set(request.indices):
            raise Refusal("Bad job name")
        request.indices += indices


def _minutes(options, name):
    hours, minutes = _match(r"(?:(\d+):)?(\d+)", options[name], f"{options[name]}: Bad time for {name}").groups()
    if not (total := 60 * int(hours or 0) + int(minutes)):
        raise Refusal(f"{name}: the time must be positive")
    return total


def signal_named(text):
    for candidate in signal.Signals:
        if text in (candidate.name, candidate.name[3:], str(candidate.value)):
            return candidate
    raise Refusal(f"{text}: Illegal signal value")


def _read_times(request, options, _site):
    if "-W" in options:
        request.minutes = _minutes(options, "-W")
    if ("-wa" in options) != ("-wt" in options):
        raise Refusal("-wa and -wt must be given together")
    if "-wa" in options:
        request.warning = signal_named(options["-wa"]), _minutes(options, "-wt")


def _read_requeue(request, options, _site):
    for word in options.get("-Q", "").split():
        negated, status = _match(r"all|(~?)(\d+)", word, f"{word}: Bad requeue exit value").groups()
        if word == "all":
            request.requeue_on.update(range(1, 256))
        elif negated:
            request.requeue_on.discard(int(status))
        else:
            request.requeue_on.add(int(status))


def _read_size(request, options, site):
    request.exclusive = "-x" in options
    request.tasks = int(_match(r"([1-9]\d*)(,\d+)?", options.get("-n", "1"), "Bad argument for option -n")[1])
    for name in ("-nnodes", "-csm", "-alloc_flags", "-core_isolation", "-jsm"):
        if name in options and not site.csm:
            raise Refusal(f"{name}: illegal option without CSM")
    if unknown := set(options.get("-alloc_flags", "").split()) - _ALLOC_FLAGS:
        raise Refusal(f"{min(unknown)}: Bad argument for option -alloc_flags")
    if "-nnodes" in options:
        if options.get("-csm") == "y" or options.keys() & {"-n", "-R", "-gpu"}:
            raise Refusal("-nnodes cannot be used with -csm y, -n, -R or -gpu")
        request.nodes = int(_match(r"[1-9]\d*", options["-nnodes"], "Bad argument for option -nnodes")[0])
    elif site.csm and options.get("-csm") != "y":
        raise Refusal("This cluster needs -nnodes")


def _read_resources(request, options, site):
    def scope(written, default):
        return {"task": "slot", None: default}.get(written, written)

    request.sections = resources.sections(options.get("-R", []))
    request.span = resources.span(request.sections.get("span"))
    request.cores_per_task = resources.cores_per_task(request.sections.get("affinity"))
    reserved = resources.rusage(request.sections.get("rusage"), site)
    if "mem" in reserved:
        request.memory = resources.megabytes(reserved["mem"][0], site), scope(reserved["mem"][1], site.memory_scope)
    if "-M" in options:
        limit = options["-M"].removesuffix("!") if site.has_fix_pack(9) else options["-M"]
        unit = MB_PER_UNIT[site.memory_unit]
        request.limit_mb = math.ceil(resources.megabytes(limit, site) / unit) * unit

    gpu_resources = [name for name in reserved if name.startswith("ngpus_")]
    if len(gpu_resources) + ("-gpu" in options) > 1:
        raise Refusal("GPUs are requested more than once")
    count, per = 0, None
    if "-gpu" in options:
        request.gpu = resources.gpu_keys(options["-gpu"], site)
        count, _, per = request.gpu.get("num", "1/host").partition("/")
    elif gpu_resources:
        count, per = reserved[gpu_resources[0]]
        request.gpu = {"num": count, "mode": resources.LEGACY_GPU_RESOURCES.get(gpu_resources[0], "shared")}
    request.gpu_count = int(count), scope(per or None, "slot" if site.gpus_per_slot else "host")


def _read_queue(request, options, site):
    names = options.get("-q", "").split() or [site.default_queue]
    for name in names:
        if name not in site.queues:
            raise Refusal(f"{name}: No such queue")
    request.queue = names[0]
    queue = site.queues[request.queue]
    for host in options.get("-m", "").split():
        if host not in site.hosts:
            raise Refusal(f"{host}: Bad host name, host group name or cluster name")
    usable = [host for name in queue.hosts for host in site.groups.get(name, [name])] or site.hosts
    request.candidates = [host for host in options.get("-m", "").split() or usable if host in usable]
    if not request.candidates:
        raise Refusal("Host or host group is not used by the queue")
    if request.exclusive and not queue.exclusive:
        raise Refusal("Queue does not accept EXCLUSIVE jobs")
    if request.tasks < queue.min_tasks:
        raise Refusal("Too few tasks requested")
    if request.tasks > (queue.max_tasks or sum(site.hosts[host].slots for host in usable)):
        raise Refusal("Too many tasks requested")
    request.minutes = request.minutes or queue.max_minutes
    if queue.max_minutes and request.minutes > queue.max_minutes:
        raise Refusal("RUNLIMIT: Cannot exceed queue's hard limit(s)")
