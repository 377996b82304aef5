"""Commands that describe jobs."""

import re
import time

from .environment import effective_requirement
from .options import mixed_options
from .queries import listing
from .site import Refusal

_ID = re.compile(r"\d+(\[[-\d,:]+\])?(@\w+)?")
_LINE_WIDTH = 79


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
    "stat": lambda e: e.shown_state,
    "user": lambda e: e.job.user,
    "queue": lambda e: e.job.request.queue,
    "job_name": lambda e: e.name,
    "proj_name": lambda e: e.job.project,
    "command": lambda e: e.job.command,
    "dependency": lambda e: e.job.request.options.get("-w", ""),
    "pend_reason": lambda e: e.pend_reason,
    "exit_code": lambda e: e.status or "",
    "exit_reason": lambda e: e.exit_reason if e.shown_state in ("EXIT", "ZOMBI") else "",
    "from_host": lambda e: "login",
    "first_host": lambda e: next(iter(e.shares), ""),
    "exec_host": _exec_host,
    "nexec_host": lambda e: len(e.shares) or "",
    "slots": lambda e: sum(share.slots for share in e.shares.values()) or "",
    "nreq_slot": lambda e: e.job.request.tasks,
    "gpu_alloc": lambda e: ";".join(f"{host}:{','.join(minors)}" for host, minors in e.gpu_minors.items() if minors),
    "effective_resreq": lambda e: effective_requirement(e.job.request) if e.started else "",
    "submit_time": lambda e: _date(e.job.submitted),
    "start_time": lambda e: _date(e.started),
    "finish_time": lambda e: _date(e.finished),
    "run_time": _run_time,
    "max_mem": lambda e: "12 Mbytes" if e.started else "",
    "runtimelimit": lambda e: f"{e.job.request.minutes}.0" if e.job.request.minutes else "",
    # As submitted, so perhaps relative. The patterns are filled in only once the job has started.
    "output_file": lambda e: (e.expand if e.started else str)(e.job.request.output or ""),
    "error_file": lambda e: (e.expand if e.started else str)(e.job.request.error or ""),
    "sub_cwd": lambda e: _under_home(e.job.folder, e.job),
    "exec_cwd": lambda e: e.folder or "",
}


def _need_mbatchd(site, call):
    """While LSF is down, a command tries again for ever, or LSB_NTRIES times."""
    if site.down:
        call.complain("LSF is down. Please wait ...")
        call.wait(lambda: "LSB_NTRIES" in call.environment)
        raise Refusal("Failed in an LSF library call: LIM is down; try later")


def bjobs(scheduler, call):
    site = scheduler.site
    flags = "-a -d -l -p -r -w" + " -noheader" * site.is_at_least(9, 1, 1) + " -json" * site.has_fix_pack(2)
    options, jobs = mixed_options(call.arguments, flags, "-u -q -J" + " -o" * site.is_at_least(9, 1, 1))
    _need_mbatchd(site, call)
    records = []
    for job in jobs:
        if not _ID.fullmatch(job):
            raise Refusal(f"{job}: Illegal job ID.")
        found = [element for element in scheduler.remembered(job) if not element.is_left_out()]
        records += found or [{"JOBID": job, "ERROR": f"Job <{job}> is not found"}]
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
    if "-l" in options:
        for error in (record["ERROR"] for record in records if isinstance(record, dict)):
            call.complain(error)
        _say_at_length(call, site, [record for record in records if not isinstance(record, dict)], _present)
    else:
        listing(
            call, options, records, _JOB_FIELDS, "jobid user stat queue from_host exec_host name submit_time", "JOBS"
        )
    if not records and "-json" not in options:
        call.complain("No job found" if "-a" in options else "No unfinished job found")


def bhist(scheduler, call):
    """It reads files, so it works while LSF is down."""
    options, jobs = mixed_options(call.arguments, "-a -l -UF", "-n")
    if not options.keys() & {"-l", "-UF"}:
        raise Refusal("bhist: the stand-in has only -l and -UF")
    logs = int(options.get("-n", 1))
    has_old_jobs = logs == 0 or logs > scheduler.site.event_log_switches
    elements = [element for job in jobs for element in scheduler.find(job) if has_old_jobs or not element.ended]
    if not elements:
        raise Refusal("No matching job found")
    _say_at_length(call, scheduler.site, elements, _past, folded="-UF" not in options)


def _submission(element, queue):
    job = element.job
    text = f"Submitted from host <login>{queue}, CWD <{_under_home(job.folder, job)}>"
    for title, option, path in (("Output", "-oo", job.request.output), ("Error", "-eo", job.request.error)):
        text += f", {title} File{' (overwrite)' * (option in job.request.options)} <{path}>" if path else ""
    return job.submitted, text


def _past(element):
    """For bhist: the rest of the heading, the events, and what follows them."""
    hold = " with hold" * ("-H" in element.job.request.options)
    return "", [_submission(element, f"{hold}, to Queue <{element.job.request.queue}>"), *element.history], ""


def _present(element):
    """The same for bjobs, which tells only of the last run."""
    events = [_submission(element, "")]
    if element.started and element.state != "PEND":
        hosts = f"<{'> <'.join(element.shares)}>"
        events.append((element.started, f"Started on {hosts}, Execution CWD <{element.folder}>"))
    events += [event for event in element.history if element.ended and re.match("Done|Exited|Completed", event[1])]
    reasons = f" PENDING REASONS:\n {element.pend_reason}\n" if element.pend_reason else ""
    return f" Status <{element.shown_state}>, Queue <{element.job.request.queue}>,", events, reasons


def _say_at_length(call, site, elements, describe, folded=True):
    def stamp(moment):
        return time.ctime(moment)[: None if site.display_year else -5] + ": "

    entries = []
    for element in elements:
        job, (more, events, rest) = element.job, describe(element)
        heading = f"Job <{element.label}>, Job Name <{element.name}>, User <{job.user}>, Project <{job.project}>,"
        lines = [f"{heading}{more} Command <{job.command}>", *(f"{stamp(moment)}{text};" for moment, text in events)]
        entries.append("".join(f"\n{_fold(line, len(stamp(0))) if folded else line}" for line in lines) + f"\n{rest}")
    call.say(f"{'-' * 78}\n".join(entries))


def _fold(line, indent):
    """Long formats break lines at a fixed column, even inside a word, and go on below the end of the date."""
    step = _LINE_WIDTH - indent
    rest = (line[start : start + step] for start in range(_LINE_WIDTH, len(line), step))
    return ("\n" + " " * indent).join([line[:_LINE_WIDTH], *rest])
