"""qstat for jobs, and qselect."""

import os
import pwd

from .directives import read_command_line
from .formats import as_json, as_text
from .scheduler import JOB_ID, full_id
from .site import USER, Refusal
from .site_queries import show_queues, show_server

_USAGE = """usage:\x20
qstat [-f] [-J] [-p] [-t] [-x] [-E] [-F format | -w] [-D delim] [ job_identifier... | destination... ]
qstat [-a|-i|-r|-H|-T] [-J] [-t] [-u user] [-n] [-s] [-G|-M] [-1] [-w]
\t[ job_identifier... | destination... ]
qstat -Q [-f] [-F format] [-D delim] [ destination... ]
qstat -q [-G|-M] [ destination... ]
qstat -B [-f] [-F format] [-D delim] [ server_name... ]
qstat --version"""
_NO_HISTORY = "PBS is not configured to maintain job history"
_HEADING = """Job id            Name             User              Time Use S Queue
----------------  ---------------- ----------------  -------- - -----
"""


def qstat(scheduler, call):
    options, names = read_command_line(call, "EfxtwHQBF:u:")
    if "F" in options and ("f" not in options or "u" in options or "w" in options):
        raise Refusal(2, f"conflicting options.\n{_USAGE}")
    if options.get("F", "json").lower() != "json" or {*options} & {*("uH" if "f" in options else "uHQB")}:
        raise Refusal(2, "the stand-in does not print this form")
    status = 0
    with scheduler.lock:
        if "Q" in options:
            section, title, records = "Queue", "Queue: ", show_queues(scheduler, names)
        elif "B" in options:
            section, title, records = "Server", "Server: ", show_server(scheduler)
        else:
            jobs, status = _find_jobs(scheduler, call, options, names)
            section, title, records = "Jobs", "Job Id: ", {job.id: job.attributes() for job in jobs}
    if "F" in options:
        call.say(as_json(section, records))
    elif "f" in options:
        call.say(as_text(title, records, "w" in options), end="")
    elif records:
        call.say(_HEADING + "\n".join(_row(*record) for record in records.items()))
    return status


def _find_jobs(scheduler, call, options, names):
    if "x" in options and not scheduler.site.history:
        for name in names or [""]:
            call.complain(f"qstat: {_NO_HISTORY} {name}")
        return [], 0
    known, jobs, status = scheduler.remembered(), [], 0
    listed = [job for job in known.values() if not job.array and ("x" in options or job.state != "F")]
    for name in names:
        if name in scheduler.site.queues:
            jobs += [job for job in listed if job.request.queue == name]
        elif not JOB_ID.fullmatch(name):
            call.complain(f"qstat: Unknown queue destination {name}")
            status = 170
        elif not (job := known.get(full_id(name))):
            call.complain(f"qstat: Unknown Job Id {full_id(name)}")
            status = 153
        elif job.state == "F" and "x" not in options:
            call.complain(f"qstat: {job.id} Job has finished, use -x or -H to obtain historical job information")
            status = 35
        else:
            jobs.append(job)
    jobs = jobs if names else listed
    return [each for job in jobs for each in (job, *(job.elements if "t" in options else ()))], status


def _row(job, attributes):
    name, used = attributes["Job_Name"], attributes.get("resources_used.cput", "0")
    name = name if len(name) <= 16 else f"{name[:15]}*"
    return f"{job:17} {name:16} {USER:16}  {used:>8} {attributes['job_state']} {attributes['queue']:16}"


def qselect(scheduler, call):
    options, operands = read_command_line(call, "u:s:N:q:xHJT")
    if operands:
        raise Refusal(2, f"unexpected {operands[0]}")
    with_history = "x" in options or "H" in options
    with scheduler.lock:
        if with_history and not scheduler.site.history:
            raise Refusal(0, _NO_HISTORY)
        found = [job for job in scheduler.remembered().values() if _is_selected(job, options, with_history)]
    call.say("".join(f"{job.id}\n" for job in found), end="")


def _is_selected(job, options, with_history):
    return (
        (not job.elements if "T" in options else not job.array)
        and ("J" not in options or job.request.indices is not None)
        and (job.state == "F" if "H" in options else with_history or job.state != "F")
        and not {USER, pwd.getpwuid(os.getuid()).pw_name}.isdisjoint(options.get("u", USER).split(","))
        and job.state in options.get("s", job.state)
        and job.request.name == options.get("N", job.request.name)
        and job.request.queue == options.get("q", job.request.queue)
    )
