"""The commands that submit, change and end jobs."""

import signal

from .dependencies import parse_dependencies
from .directives import Arguments, read_command_line
from .jobs import DELETED
from .options import Options
from .request import OVER_LIMITS, make_request, named_attributes, read_submission
from .resources import is_within_limits, understand
from .scheduler import JOB_ID, full_id
from .site import Refusal
from .values import seconds

_WRONG_STATE = 168, "Request invalid for state of job"
_UNAUTHORIZED = 159, "Unauthorized Request "


def qsub(scheduler, call):
    options, script, command = read_submission(call)
    with scheduler.lock:
        job = scheduler.submit(make_request(options, script, command, call, scheduler.site), "h" in options.plain)
    if "z" not in options.plain:
        call.say(job.id)
    if options.extra.get("block", "").lower() != "true":
        return 0
    call.wait(lambda: job.outcome)
    return 3 if job.outcome == DELETED or job.exit_status is None else job.exit_status % 256


def _for_each(scheduler, call, names, action):
    """Go on after a job that fails, and return the last failure's status."""
    if not names:
        raise Refusal(2, "a job identifier is needed")
    status = 0
    with scheduler.lock:
        for name in names:
            if not JOB_ID.fullmatch(name):
                call.complain(f"{call.command}: illegally formed job identifier: {name}")
                status = 1
                continue
            try:
                if not (job := scheduler.remembered().get(full_id(name))):
                    raise Refusal(153, "Unknown Job Id")
                if job.outcome:
                    raise Refusal(35, "Job has finished")
                action(job)
            except Refusal as refusal:
                call.complain(f"{call.command}: {refusal} {full_id(name)}")
                status = refusal.status
        scheduler.dispatch()
    return status


def qdel(scheduler, call):
    return _for_each(scheduler, call, read_command_line(call, "")[1], scheduler.delete)


def _user_hold(call):
    options, names = read_command_line(call, "h:")
    if options.get("h", "u") != "u":
        raise Refusal(*_UNAUTHORIZED)
    return names


def qhold(scheduler, call):
    return _for_each(scheduler, call, _user_hold(call), lambda job: job.holds.add("u"))


def qrls(scheduler, call):
    return _for_each(scheduler, call, _user_hold(call), lambda job: job.holds.discard("u"))


def qrerun(scheduler, call):
    def refuse(_):
        raise Refusal(*_UNAUTHORIZED)

    return _for_each(scheduler, call, read_command_line(call, "")[1], refuse)


def qsig(scheduler, call):
    options, names = read_command_line(call, "s:")
    name = options.get("s", "TERM")
    number = int(name) if name.isdecimal() else signal.Signals.__members__.get(f"SIG{name.removeprefix('SIG')}")

    def send(job):
        if job.state not in "RB":
            raise Refusal(*_WRONG_STATE)
        if number not in signal.valid_signals():
            raise Refusal(165, "Unknown/illegal signal name")
        for each in job.elements or [job]:
            if each.is_running:
                each.run.signal(number)

    return _for_each(scheduler, call, names, send)


def qalter(scheduler, call):
    arguments, options = Arguments(call.arguments, "A:e:j:k:l:m:M:N:o:p:P:W:"), Options()
    if errors := options.add(arguments):
        raise Refusal(2, errors[0])
    if set(options.resources) - {"walltime"} or set(options.extra) - {"depend"}:
        raise Refusal(2, "of -l and -W, the stand-in alters only walltime and depend")
    options.check()

    def alter(job):
        request, site = job.request, scheduler.site
        if job.is_running and options.extra:
            raise Refusal(167, "Cannot modify attribute while job running  depend")
        if options.resources:
            walltime = {"walltime": understand(options.resources, site)[0]["walltime"]}
            if job.is_running and request.walltime is not None and seconds(walltime["walltime"]) > request.walltime:
                raise Refusal(*_UNAUTHORIZED)
            if not is_within_limits(walltime, site.queues[request.queue], site):
                raise Refusal(188, OVER_LIMITS)
            request.resources |= walltime
        request.attributes |= named_attributes(options, call.folder)
        if options.extra:
            request.dependencies = parse_dependencies(options.extra["depend"])
            scheduler.depend(job, request.dependencies)

    return _for_each(scheduler, call, arguments.operands, alter)
