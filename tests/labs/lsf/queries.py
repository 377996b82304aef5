"""Commands that describe jobs and the cluster."""

import json
import math
import re
import time

from .environment import effective_requirement
from .options import mixed_options
from .site import Refusal


def _table(rows):
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(f"{cell!s:{width}}" for cell, width in zip(row, widths, strict=True)) for row in rows)


def _listing(call, options, records, fields, default, count_key):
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


def _date(moment):
    return time.strftime("%b %e %H:%M", time.localtime(moment)) if moment else ""


def _under_home(folder, job):
    """LSF abbreviates the home folder."""
    home = job.environment.get("HOME")
    return re.sub(rf"^{re.escape(home)}(?=/|$)", "$HOME", folder) if home else folder


def _exec_host(element):
    return ":".join(f"{share.slots}*{host}" if share.slots > 1 else host for host, share in element.shares.items())


def _run_time(element):
    return f"{int((element.finished or time.time()) - element.started) if element.started else 0} second(s)"


_JOB_FIELDS = {
    "jobid": lambda e: e.job.id,
    "jobindex": lambda e: e.index,
    "stat": lambda e: e.state,
    "user": lambda e: e.job.user,
    "queue": lambda e: e.job.request.queue,
    "job_name": lambda e: e.name,
    "proj_name": lambda e: e.job.project,
    "command": lambda e: e.job.command,
    "dependency": lambda e: e.job.request.options.get("-w", ""),
    "pend_reason": lambda e: e.pend_reason,
    "exit_code": lambda e: e.status or "",
    "exit_reason": lambda e: e.exit_reason if e.ended else "",
    "from_host": lambda e: "login",
    "first_host": lambda e: next(iter(e.shares), ""),
    "exec_host": _exec_host,
    "nexec_host": lambda e: len(e.shares) or "",
    "slots": lambda e: sum(share.slots for share in e.shares.values()) or "",
    "nreq_slot": lambda e: e.job.request.tasks,
    "gpu_alloc": lambda e: ";".join(f"{s.host}:{','.join(s.gpus)}" for s in e.shares.values() if s.gpus),
    "effective_resreq": lambda e: effective_requirement(e.job.request) if e.started else "",
    "submit_time": lambda e: _date(e.job.submitted),
    "start_time": lambda e: _date(e.started),
    "finish_time": lambda e: _date(e.finished),
    "run_time": _run_time,
    "runtimelimit": lambda e: f"{e.job.request.minutes}.0" if e.job.request.minutes else "",
    # As submitted, so perhaps relative. The patterns are filled in only once the job has started.
    "output_file": lambda e: (e.expand if e.started else str)(e.job.request.output or ""),
    "error_file": lambda e: (e.expand if e.started else str)(e.job.request.error or ""),
    "sub_cwd": lambda e: _under_home(e.job.folder, e.job),
    "exec_cwd": lambda e: e.folder or "",
}


def bjobs(scheduler, call):
    options, jobs = mixed_options(call.arguments, "-a -d -p -r -w -json -noheader", "-o -u -q -J")
    records = []
    for job in jobs:
        if not re.fullmatch(r"\d+(\[\d+\])?", job):
            raise Refusal(f"{job}: Illegal job ID.")
        records += scheduler.remembered(job) or [{"JOBID": job, "ERROR": f"Job <{job}> is not found"}]
    if not jobs:
        by_flag = {"-d": ("DONE", "EXIT"), "-p": ("PEND", "PSUSP"), "-r": ("RUN",)}
        flags = by_flag if "-a" in options else options.keys() & by_flag or ("-p", "-r")
        records = [
            element
            for element in scheduler.remembered()
            if any(element.state in by_flag[flag] for flag in flags)
            and options.get("-q") in (None, element.job.request.queue)
            and options.get("-J") in (None, element.job.request.name)
        ]
    _listing(call, options, records, _JOB_FIELDS, "jobid user stat queue from_host exec_host name submit_time", "JOBS")
    if not records and "-json" not in options:
        call.complain("No job found" if "-a" in options else "No unfinished job found")


def _fold(line):
    """Long formats break lines at a fixed column, even inside a word."""
    return ("\n" + " " * 21).join([line[:79], *(line[start : start + 58] for start in range(79, len(line), 58))])


def bhist(scheduler, call):
    options, jobs = mixed_options(call.arguments, "-a -l -UF", "-n")
    if not options.keys() & {"-l", "-UF"}:
        raise Refusal("bhist: the stand-in has only -l and -UF")
    elements = [element for job in jobs for element in scheduler.find(job)]
    if not elements:
        raise Refusal("No matching job found")
    entries = []
    for element in elements:
        job, events = element.job, [f"{time.ctime(moment)[:-5]}: {text}" for moment, text in element.history]
        for title, path in (("Output", job.request.output), ("Error", job.request.error)):
            events[0] += f", {title} File <{path}>" if path else ""
        heading = f"Job <{element.label}>, Job Name <{element.name}>, User <{job.user}>, Project <{job.project}>"
        lines = [f"{heading}, Command <{job.command}>", *(f"{event};" for event in events)]
        entries.append("\n" + "\n".join(lines if "-UF" in options else map(_fold, lines)) + "\n")
    call.say(f"{'-' * 78}\n".join(entries))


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
        _listing(call, options, names, fields, "queue_name priority status max njobs pend run", "QUEUES")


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
