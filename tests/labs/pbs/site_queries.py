"""qstat -Q, qstat -B and pbsnodes."""

import math
import time
from collections import Counter

from .directives import read_command_line
from .formats import as_json, as_text
from .site import SERVER, VERSION, Refusal

_STATES = {"T": "Transit", "Q": "Queued", "H": "Held", "W": "Waiting", "R": "Running", "E": "Exiting", "B": "Begun"}


def _group(name, values):
    return {f"{name}.{key}": value for key, value in sorted(values.items())}


def _job_counts(jobs):
    count = Counter(job.state for job in jobs if not job.array)
    states = "".join(f"{word}:{count[letter]} " for letter, word in _STATES.items())
    return {"total_jobs": count.total(), "state_count": states}


def _assigned(jobs):
    chunks = [chunk for job in jobs if job.is_running for chunk in job.request.chunks]
    return _group("resources_assigned", {"ncpus": sum(chunk.ncpus for chunk in chunks), "nodect": len(chunks)})


def show_queues(scheduler, names):
    queues, records = scheduler.site.queues, {}
    for name in names or queues:
        if not (queue := queues.get(name)):
            raise Refusal(170, f"Unknown queue {name}")
        jobs = [job for job in scheduler.jobs.values() if job.request.queue == name and job.state != "F"]
        record = {"queue_type": "Route" if queue.route_to else "Execution"} | _job_counts(jobs)
        record |= {"from_route_only": "True"} if queue.from_route_only else {}
        for limit in ("max", "min", "default"):
            record |= _group(f"resources_{limit}", getattr(queue, limit))
        record |= {"route_destinations": ",".join(queue.route_to)} if queue.route_to else _assigned(jobs)
        record |= {"max_run": f"[u:PBS_GENERIC={queue.max_run}]"} if queue.max_run else {}
        record |= {} if queue.route_to else {"kill_delay": math.ceil(scheduler.site.kill_delay)}
        records[name] = record | {"enabled": str(queue.enabled), "started": "True"}
    return records


def show_server(scheduler):
    site, jobs = scheduler.site, scheduler.remembered().values()
    record = {"server_state": "Active", "server_host": SERVER, "scheduling": "True"} | _job_counts(jobs)
    record |= {"default_queue": site.default_queue, "query_other_jobs": "True"}
    record |= {"resources_default.ncpus": 1, "default_chunk.ncpus": 1} | _assigned(jobs)
    record |= {"max_array_size": site.max_array_size, "pbs_version": VERSION}
    return {SERVER: record | {"job_history_enable": str(site.history)}}


def pbsnodes(scheduler, call):
    options, names = read_command_line(call, "aF:")
    if ("a" in options) == bool(names) or options.get("F", "json").lower() != "json":
        raise Refusal(1, "the stand-in takes -a or names, and -F json")
    with scheduler.lock:
        hosts = scheduler.site.hosts
        records = {name: _node(scheduler, name) for name in names or hosts if name in hosts}
    if "F" in options:
        call.say(as_json("nodes", records))
    else:
        call.say(as_text("", records, is_wide=True).replace("\n    ", "\n     "), end="")
    unknown = [name for name in names if name not in hosts]
    for name in unknown:
        call.complain(f"Node: {name},  Error: Unknown node ")
    return 1 if unknown else 0


def _node(scheduler, name):
    host, shares = scheduler.site.hosts[name], [share for share in scheduler.taken() if share.host == name]
    used = {resource: sum(getattr(share.chunk, resource) for share in shares) for resource in ("mem", "ncpus", "ngpus")}
    state = "job-busy" if used["ncpus"] >= host.ncpus else "free"
    state = "job-exclusive" if any(share.is_exclusive for share in shares) else state
    record = {"Mom": scheduler.site.full_name(name), "ntype": "PBS", "state": state, "pcpus": host.ncpus}
    if jobs := [job.id for job in scheduler.running if name in job.run.hosts]:
        record["jobs"] = jobs
    declared = {"arch": "linux", "host": name, "vnode": name, "mem": host.mem, "ncpus": host.ncpus} | host.resources
    record |= _group("resources_available", declared | ({} if host.ngpus is None else {"ngpus": host.ngpus}))
    assigned = {key: f"{value // 1024}kb" if key == "mem" else value for key, value in used.items() if value}
    record |= _group("resources_assigned", assigned) or {"resources_assigned": {}}
    record |= {"resv_enable": "True", "sharing": "default_shared", "license": "l"}
    return record | dict.fromkeys(("last_state_change_time", "last_used_time"), int(time.time()))
