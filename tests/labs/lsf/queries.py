"""Commands that describe the cluster."""

import json
import math
import re

from .options import mixed_options
from .site import Refusal


def _table(rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(f"{cell!s:{width}}" for cell, width in zip(row, widths, strict=True)) for row in rows)


def listing(call, options, records, fields, default, count_key):
    """Print records as -o and -json ask. A record with an ERROR has no other fields but its id."""
    if "-json" in options and "-o" not in options:
        raise Refusal("-json: option must be used with -o")
    text = options.get("-o", default)
    delimiter = re.search(r"""delimiter=(["'])(.*)\1""", text)
    names = [word.split(":")[0].upper() for word in text.replace(delimiter[0] if delimiter else "\0", "").split()]
    names = [{"ID": "JOBID", "NAME": "JOB_NAME"}.get(name, name) for name in names]
    for name in names:
        if name.lower() not in fields:
            raise Refusal(f"<{name.lower()}> in the format string is not a valid field name.")
    records = [
        record if isinstance(record, dict) else {name: str(fields[name.lower()](record)) for name in names}
        for record in records
    ]
    if "-json" in options:
        envelope = {"COMMAND": call.command, count_key: len(records), "RECORDS": records}
        call.say(json.dumps(envelope, indent=2, separators=(",", ":")))
        return
    for record in records:
        if "ERROR" in record:
            call.complain(record["ERROR"])
    rows = [[value or "-" for value in record.values()] for record in records if "ERROR" not in record]
    if rows:
        rows = rows if "-noheader" in options else [names, *rows]
        joint = delimiter[2] if delimiter else " "
        call.say("\n".join(joint.join(row) for row in rows) if "-o" in options else _table(rows))


def lsid(scheduler, call):
    mixed_options(call.arguments)
    call.say(f"IBM Spectrum LSF Standard {scheduler.site.version}, Jan 01 2024")
    call.say("A stand-in for tests.\n\nMy cluster name is lab\nMy master name is login")


def bqueues(scheduler, call):
    site = scheduler.site
    options, names = mixed_options(call.arguments, "-l -w -json -noheader", "-o -u")
    for name in names:
        if name not in site.queues:
            raise Refusal(f"{name}: No such queue")

    def tasks(name, *states):
        return sum(e.job.request.tasks for e in scheduler.elements if e.job.request.queue == name and e.state in states)

    fields = {
        "queue_name": str,
        "description": lambda name: f"The {name} queue.",
        "priority": lambda _: 30,
        "status": lambda _: "Open:Active",
        "max": lambda _: "",
        "njobs": lambda name: tasks(name, "PEND", "PSUSP", "RUN"),
        "pend": lambda name: tasks(name, "PEND", "PSUSP"),
        "run": lambda name: tasks(name, "RUN"),
        "hosts": lambda name: " ".join(host + "/" * (host in site.groups) for host in site.queues[name].hosts) or "all",
        "max_runlimit": lambda name: f"{site.queues[name].max_minutes}.0" if site.queues[name].max_minutes else "",
    }
    names = names or list(site.queues)
    if "-l" in options:
        call.say(f"{'-' * 79}\n".join(_long_queue(name, site, fields) for name in names))
    else:
        listing(call, options, names, fields, "queue_name priority status max njobs pend run", "QUEUES")


def _limits(queue, site):
    """Before 9.1.3 the limit on tasks is PROCLIMIT, and shares its lines with those on time."""
    time = queue.max_minutes and f"{queue.max_minutes}.0 min"
    tasks = queue.max_tasks and f"{queue.min_tasks} {queue.min_tasks} {queue.max_tasks}".removeprefix("1 1 ")
    if tuple(map(int, site.version.split("."))) >= (9, 1, 3):
        return "".join(f" {name}\n {text}\n\n" for name, text in (("RUNLIMIT", time), ("TASKLIMIT", tasks)) if text)
    columns = [(name, text) for name, text in (("RUNLIMIT", time), ("PROCLIMIT", tasks)) if text]
    return "".join("".join(f" {cell:24}" for cell in row) + "\n" for row in zip(*columns, strict=True))


def _long_queue(name, site, fields):
    queue = site.queues[name]
    limits = _limits(queue, site)
    counts = "".join(f"{fields[count](name):6}" for count in ("njobs", "pend", "run"))
    return (
        f"\nQUEUE: {name}\n  -- {fields['description'](name)}"
        + ("  This is the default queue." if name == site.default_queue else "")
        + "\n\nPARAMETERS/STATISTICS\n"
        "PRIO NICE STATUS          MAX JL/U JL/P JL/H NJOBS  PEND   RUN SSUSP USUSP  RSV\n"
        f" 30    0  Open:Active       -    -    -    -{counts}     0     0    0\n\n"
        + (limits and f"MAXIMUM LIMITS:\n{limits}")
        + ("SCHEDULING POLICIES:  EXCLUSIVE\n\n" if queue.exclusive else "")
        + f"USERS: all  \nHOSTS:  {fields['hosts'](name)} \n"
    )


def _host_options(site, call, flags="-w -gpu"):
    options, names = mixed_options(call.arguments, flags)
    if "-gpu" in options and not site.has_fix_pack(6):
        raise Refusal("-gpu: illegal option")
    for name in names:
        if name not in site.hosts:
            raise Refusal(f"{name}: unknown host name.")
    return options, {name: site.hosts[name] for name in names or site.hosts}


def _gpu_table(heading, hosts, options, rest):
    """Only a host's first row names it, and without -w the model is cut short."""
    rows = [heading.split()]
    for name, host in hosts.items():
        for at, gpu in enumerate(sorted(host.gpu_list)):
            rows.append(
                ["" if at else name, at, host.model_of(gpu)[: None if "-w" in options else 15], *rest(name, gpu)]
            )
    return _table(rows)


def lshosts(scheduler, call):
    options, hosts = _host_options(scheduler.site, call)

    def details(name, gpu):
        return "535.104.05", "8.0", hosts[name].socket_of(gpu), "Nvidia"

    if "-gpu" in options:
        call.say(_gpu_table("HOST_NAME gpu_id gpu_model gpu_driver gpu_factor numa_id vendor", hosts, options, details))
        return
    rows = [["HOST_NAME", "type", "model", "cpuf", "ncpus", "maxmem", "maxswp", "server", "RESOURCES"]]
    rows.append(["login", "X86_64", "Intel_EM64T", "60.0", 4, "15.5G", "-", "Yes", "(mg)"])
    for name, host in hosts.items():
        rows.append(
            [name, "X86_64", "Intel_EM64T", "60.0", host.slots, f"{host.memory_mb / 1024:g}G", "4G", "Yes", "()"]
        )
    call.say(_table([row for row in rows if row[0] != "login" or hosts == scheduler.site.hosts]))


def bmgroup(scheduler, call):
    mixed_options(call.arguments, "-r -w")
    call.say(
        _table([["GROUP_NAME", "HOSTS"], *([name, " ".join(hosts)] for name, hosts in scheduler.site.groups.items())])
    )


def bhosts(scheduler, call):
    options, hosts = _host_options(scheduler.site, call, "-w -gpu -X")
    shares = {name: [share for share in scheduler.taken() if share.host == name] for name in hosts}

    def use(name, gpu):
        jobs = sum(gpu in share.gpus for share in shares[name])
        return "0M", "0M", jobs, jobs, 0, 0

    if "-gpu" in options:
        call.say(_gpu_table("HOST_NAME GPU_ID MODEL MUSED MRSV NJOBS RUN SUSP RSV", hosts, options, use))
        return
    rows = [["HOST_NAME", "STATUS", "JL/U", "MAX", "NJOBS", "RUN", "SSUSP", "USUSP", "RSV"]]
    groups = {} if "-X" in options else scheduler.site.groups
    entries = {}
    for name in hosts:
        entries.setdefault(next((group for group in groups if name in groups[group]), name), []).append(name)
    for entry, names in entries.items():
        slots = sum(hosts[name].slots for name in names)
        used = sum(share.slots for name in names for share in shares[name])
        rows.append([entry, "ok" if used < slots else "closed", "-", slots, used, used, 0, 0, 0])
    if chosen := call.environment.get("LSB_BHOSTS_FORMAT", "").upper().split():
        rows = [[cell for name, cell in zip(rows[0], row, strict=True) if name in chosen] for row in rows]
    call.say(_table(rows))


def bparams(scheduler, call):
    site = scheduler.site
    if "-a" not in mixed_options(call.arguments, "-a")[0]:
        call.say(f"Default Queues:  {site.default_queue}")
        return
    parameters = {
        "DEFAULT_QUEUE": site.default_queue,
        "ABS_RUNLIMIT": "Y",
        "JOB_TERMINATE_INTERVAL": math.ceil(site.kill_interval),
        "MAX_JOB_ARRAY_SIZE": site.max_array_index,
        "MAX_JOB_REQUEUE": 2**31 - 1 if site.max_requeues is None else site.max_requeues,
        # A site can also count memory alone per slot, in lsb.resources, which this command does not show.
        "RESOURCE_RESERVE_PER_TASK": "Y" if site.memory_scope == "slot" and site.gpus_per_slot else "N",
    }
    call.say("lsb.params configuration:\n" + "\n".join(f"\t{name} = {value}" for name, value in parameters.items()))
