"""Commands that submit jobs and act on them."""

import os
import shlex
import signal
from pathlib import Path

from tests.labs.stand_in.hosts import signal_all

from .environment import submitted_variables
from .options import BSUB_FLAGS, BSUB_VALUED, bsub_options, mixed_options, split_options, spooled_text
from .request import read_request, signal_named
from .scheduler import KILLED, KILLED_IN_BULK, REQUEUED
from .site import Refusal


def bsub(scheduler, call):
    if "BSUB_CHK_RESREQ" in call.environment:
        call.say("Resource requirement string is valid.")
        return 0
    try:
        elements = _submit(scheduler, call)
    except Refusal as refusal:
        raise Refusal(f"{refusal}. Job not submitted.") from None
    job = elements[0].job
    default = "" if "-q" in job.request.options else "default "
    if "BSUB_QUIET" not in call.environment:
        tell = call.complain if "BSUB_STDERR" in call.environment else call.say
        tell(f"Job <{job.id}> is submitted to {default}queue <{job.request.queue}>.")
    if "-K" not in job.request.options and "BSUB_BLOCK" not in call.environment:
        return 0
    call.complain("<<Waiting for dispatch ...>>")
    call.wait(lambda: all(element.ended for element in elements))
    call.complain("<<Job is finished>>")
    return max(126 if element.status is None else element.status for element in elements)


def _submit(scheduler, call):
    site = scheduler.site
    command_line, command = split_options(call.arguments, BSUB_FLAGS, BSUB_VALUED)
    if command:
        script, directives = command[0] if len(command) == 1 else shlex.join(command), ""
        if len(script) > 4094:
            raise Refusal("The command is longer than 4094 characters")
        if site.parse_script and os.path.isfile(file := Path(call.folder, command[0])):
            directives = file.read_bytes().decode(errors="surrogateescape")
    else:
        directives = call.read()
        script = spooled_text(directives)
    if all(line.strip()[:1] in ("", "#") for line in script.split("\n")):
        raise Refusal("No command is specified")
    options = bsub_options(command_line, directives)
    environment = submitted_variables(options, call.environment, site)
    request = read_request(options, site, environment)
    with scheduler.lock:
        return scheduler.submit(request, script, environment, call.folder)


def _act_on(scheduler, call, jobs, act):
    """Apply `act` to each unfinished element, and print what it answers."""
    if not jobs:
        raise Refusal("Job ID or one of '-m', '-u', '-q' and '-J' must be specified.")
    status = 0
    for job in jobs:
        with scheduler.lock:
            known = scheduler.remembered(job)
            answers = [act(element) for element in known if not element.ended]
        if answers:
            call.say(f"Job <{job}> is being {answers[0]}")
        else:
            call.complain(f"Job <{job}>: {'Job has already finished' if known else 'No matching job found'}")
            status = 255
    return status


def bkill(scheduler, call):
    options, jobs = mixed_options(call.arguments, "-b", "-s")
    number = signal_named(options["-s"]) if "-s" in options else signal.SIGKILL

    def act(element):
        if number == signal.SIGKILL:
            scheduler.kill(element, KILLED_IN_BULK if "-b" in options else KILLED)
            return "terminated"
        signal_all(element.tasks, number)
        return "signaled"

    return _act_on(scheduler, call, jobs, act)


def brequeue(scheduler, call):
    def act(element):
        if element.state == "RUN":
            scheduler.kill(element, REQUEUED)
        return "requeued"

    return _act_on(scheduler, call, mixed_options(call.arguments)[1], act)


def bstop(scheduler, call):
    def act(element):
        if element.state == "RUN":
            signal_all(element.tasks, signal.SIGSTOP)
            element.shown_as = "USUSP"
            element.record("Suspended by the user or administrator")
        else:
            element.state = "PSUSP"
            element.record("Suspended by the user or administrator while pending")
        return "stopped"

    return _act_on(scheduler, call, mixed_options(call.arguments)[1], act)


def bresume(scheduler, call):
    def act(element):
        if element.state == "PSUSP":
            scheduler.make_pending(element)
            element.record("Pending: Waiting for scheduling after resumed")
        elif element.shown_as == "USUSP":
            signal_all(element.tasks, signal.SIGCONT)
            element.shown_as = ""
            element.record("Running")
        return "resumed"

    return _act_on(scheduler, call, mixed_options(call.arguments)[1], act)


def bpeek(scheduler, call):
    options, jobs = mixed_options(call.arguments, flags="-f")
    elements = scheduler.remembered(jobs[0]) if jobs else scheduler.remembered()[-1:]
    if not elements:
        raise Refusal(f"Job <{''.join(jobs)}> is not found")
    element = next((element for element in elements if element.state == "RUN"), elements[0])
    if element.state != "RUN":
        raise Refusal(f"Job <{element.label}> : {'Already finished.' if element.ended else 'Not yet started.'}")
    heading, is_late = "<< output from stdout >>", scheduler.site.late_bpeek_heading
    if not is_late:
        call.say(heading)
    shown = 0

    def show_more():
        nonlocal shown
        over = element.state != "RUN" or not options
        text = element.spooled("out")
        call.say(text[shown:], end="")
        shown = len(text)
        return over

    call.wait(show_more)
    if is_late:
        call.say(heading)
    if element.error:
        call.say(f"\n<< output from stderr >>\n{element.spooled('err')}", end="")
    return 0
