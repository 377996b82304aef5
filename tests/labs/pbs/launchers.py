"""pbsdsh and pbs_tmrsh. The scheduler starts their tasks, which so inherit nothing from the caller."""

import time

from tests.labs.stand_in.hosts import signal_all

from .directives import read_command_line
from .runs import exit_status
from .site import Refusal

_NO_PROGRAM = 254


def own_run(scheduler, call, status):
    job = scheduler.jobs.get(call.environment.get("PBS_JOBID"))
    if not (job and job.is_running and "PBS_JOBCOOKIE" in call.environment):
        raise Refusal(status, "not executing under PBS")
    return job.run


def _refuse_if_stopping(scheduler, call, status):
    """After the job's TERM, a launcher hangs for most of the time that is left, and fails."""
    with scheduler.lock:
        run = own_run(scheduler, call, status)
    if run.stopped_for:
        call.wait(lambda: run.kill_at - time.monotonic() < scheduler.site.kill_delay / 4)
        raise Refusal(status, "tm_poll(obit): err not connected (17002) 15010")


def _spawn(run, host, argv):
    """The task, or None if there is no such program."""
    if run.has_program(host, argv[0]):
        return run.spawn(host, argv)
    run.logs.error.write(f"{argv[0]}: No such file or directory\n".encode(errors="surrogateescape"))
    return None


def _wait(scheduler, call, run, tasks):
    """Return each task's status. A task outlives a caller that is killed."""
    started = [task for task in tasks if task]

    def forward(number):
        """Only pbsdsh catches signals. It does not wait for their effect."""
        for position in range(len(started)):
            call.say(f"pbsdsh: killing task 0x{position:08X} signal {number}")
        signal_all(started, number)
        raise Refusal(1, "")

    call.wait(lambda: all(task.status is not None for task in started), forward)
    with scheduler.lock:
        run.pump()
    return [exit_status(task) if task else _NO_PROGRAM for task in tasks]


def pbs_tmrsh(scheduler, call):
    words, host = list(call.arguments), None
    while words and (host is None or words[0].startswith("-")):
        word = words.pop(0)
        if word == "-l":
            del words[:1]
        elif not word.startswith("-"):
            host = word
        elif word != "-n":
            words = []
    if not words:
        raise Refusal(255, "usage: pbs_tmrsh [-n][-l username] host [-n][-l username] command")
    _refuse_if_stopping(scheduler, call, 255)
    with scheduler.lock:
        run = own_run(scheduler, call, 255)
        hosts = {scheduler.site.full_name(name): name for name in run.node_lines}
        if host not in hosts:
            raise Refusal(255, f'host "{host}" is not a node in job <{call.environment["PBS_JOBID"]}>')
        task = _spawn(run, hosts[host], words)
    return _wait(scheduler, call, run, [task])[0] % 256


def pbsdsh(scheduler, call):
    options, argv = read_command_line(call, "c:n:")
    if not argv or len(options) > 1 or not all(value.isdecimal() for value in options.values()):
        raise Refusal(1, "usage: pbsdsh [-c copies | -n node_index] -- program [args...]")
    _refuse_if_stopping(scheduler, call, 1)
    with scheduler.lock:
        run = own_run(scheduler, call, 1)
        lines = run.node_lines
        positions = [int(options["n"])] if "n" in options else range(int(options.get("c", len(lines))))
        tasks = [_spawn(run, lines[position % len(lines)], argv) for position in positions]
    for number, status in enumerate(_wait(scheduler, call, run, tasks)):
        if status:
            call.say(f"pbsdsh: task 0x{number:08X} exit status {status}")
