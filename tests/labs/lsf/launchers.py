"""blaunch and jsrun. The scheduler starts their tasks, which so inherit no limits, descriptors or ignored signals."""

import re
import signal
import subprocess
import time
from pathlib import Path

from tests.labs.stand_in.hosts import signal_all
from tests.labs.stand_in.server import TICK

from .environment import GPU_VARIABLE, host_variables, identity_variables, login_variables, without_host_variables
from .options import split_options
from .site import LAUNCH_NODE, Refusal

_JSRUN_OPTIONS = {
    "--nrs": "-n",
    "--rs_per_host": "-r",
    "--tasks_per_rs": "-a",
    "--cpu_per_rs": "-c",
    "--gpu_per_rs": "-g",
    "--bind": "-b",
    "--env": "-E",
    "--launch_distribution": "-d",
    "--latency_priority": "-l",
    "--smpiargs": "-M",
    "--exit_on_error": "-X",
}


def _own_job(scheduler, call):
    wanted = {name: call.environment.get(name) for name in ("LSB_JOBID", "LSB_JOBINDEX")}
    for element in scheduler.elements:
        if element.state == "RUN" and identity_variables(element) == wanted:
            return element
    raise Refusal(f"{call.command}: can only run inside an LSF job")


def _run(scheduler, call, element, launches, stdin, stop_on_failure):
    """Start (host, argv, environment, folder) for each task, and return the status of the first that fails."""
    with scheduler.lock:
        if element.state != "RUN":
            raise Refusal(f"{call.command}: the job has ended")
        tasks = [scheduler.start_task(element, *launch, (stdin, *call.streams[1:])) for launch in launches]
    failure = 0

    def over():
        nonlocal failure
        statuses = [task.status for task in tasks]
        failure = failure or next(filter(None, statuses), 0)
        return None not in statuses or (failure and stop_on_failure)

    try:
        call.wait(over)
    finally:
        is_orphaned = call.command == "blaunch" and scheduler.site.blaunch_orphans and not (failure and stop_on_failure)
        if any(task.status is None for task in tasks) and not is_orphaned:
            _stop(scheduler, tasks)
    return failure


def _stop(scheduler, tasks):
    signal_all(tasks, signal.SIGTERM)
    deadline = time.monotonic() + scheduler.site.kill_interval
    while time.monotonic() < deadline and any(task.processes() for task in tasks):
        time.sleep(5 * TICK)
    with scheduler.lock:
        for task in tasks:
            task.close()


def blaunch(scheduler, call):
    element, site = _own_job(scheduler, call), scheduler.site
    pairs, command = split_options(call.arguments, "-n -no-shell", "-z -u")
    options = dict(pairs)
    if "-z" in options:
        hosts = options["-z"].split()
    elif "-u" in options:
        hosts = Path(call.folder, options["-u"]).read_text().split()
    elif command and command[0] in (*site.hosts, LAUNCH_NODE):
        hosts = [command.pop(0)]
    else:
        hosts = [host for host, share in element.shares.items() for _ in range(share.slots)]
    if not command or not hosts:
        raise Refusal("Usage: blaunch [-n] [-u host_file | -z host_name ... | host_name] [-no-shell] command")
    argv = command if "-no-shell" in options else ["/bin/sh", "-c", " ".join(command)]
    launches = []
    for number, host in enumerate(hosts, 1):
        if host not in element.shares:
            raise Refusal(f"blaunch: host <{host}> is not allocated to the job")
        environment, folder = call.environment, call.folder
        if site.blaunch_env == "clean":
            environment = login_variables(element.job.environment, site) | identity_variables(element)
            folder = environment.get("HOME", "/")
        elif site.blaunch_env == "host" and element.shares[host].gpus:
            environment = without_host_variables(environment) | host_variables(element, host, site)
        launches.append((host, argv, environment | {"LSF_PM_TASKID": str(number)}, folder))
    stop = "KILLJOB_TASKEXIT" in call.environment.get("LSB_DJOB_RTASK_GONE_ACTION", "")
    return _run(scheduler, call, element, launches, subprocess.DEVNULL if "-n" in options else call.streams[0], stop)


def _jsrun_options(arguments):
    words, options, exported = list(arguments), {}, {}
    while words and words[0].startswith("-"):
        word = words.pop(0)
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        name = _JSRUN_OPTIONS.get(name, name)
        if name not in _JSRUN_OPTIONS.values() or name in options or not (value or words):
            raise Refusal(f"jsrun: invalid option {word}")
        value = value or words.pop(0)
        if name != "-E":
            options[name] = value
        elif "=" in value:
            exported.update([value.split("=", 1)])
    if not words or not re.fullmatch(r"none|rs|packed:(smt:)?\d+", options.get("-b", "none")):
        raise Refusal("jsrun: no program, or invalid binding")
    return options, exported, words


def jsrun(scheduler, call):
    element = _own_job(scheduler, call)
    options, exported, argv = _jsrun_options(call.arguments)
    shares = [share for share in element.shares.values() if share.host != LAUNCH_NODE]

    def number(name, default, **words):
        text = str(words.get(options.get(name), options.get(name, default)))
        if not text.isdigit() or (name != "-g" and not int(text)):
            raise Refusal(f"jsrun: invalid value {text} for {name}")
        return int(text)

    tasks, cores = number("-a", 1), number("-c", 1, ALL_CPUS=shares[0].cores)
    gpus = number("-g", 0, ALL_GPUS=len(shares[0].gpus))
    room = min(min(share.cores // cores, len(share.gpus) // gpus if gpus else share.cores) for share in shares)
    per_host = number("-r", room or 1)
    sets = number("-n", per_host * len(shares), ALL_HOSTS=len(shares))
    if per_host > room or sets > per_host * len(shares) or ("-r" in options and sets % per_host):
        raise Refusal("jsrun: not enough resources for the resource sets")
    launches = []
    for rank in range(sets * tasks):
        position, local_rank = divmod(rank, per_host * tasks)
        share, first = shares[position], local_rank // tasks * gpus
        variables = {
            "JSM_NAMESPACE_RANK": str(rank),
            "JSM_NAMESPACE_SIZE": str(sets * tasks),
            "JSM_NAMESPACE_LOCAL_RANK": str(local_rank),
            "JSM_NAMESPACE_LOCAL_SIZE": str(min(per_host, sets - position * per_host) * tasks),
        }
        environment = call.environment | exported | variables
        if gpus:  # a list that the caller exported wins, on every rank
            environment.setdefault(GPU_VARIABLE, ",".join(share.gpus[first : first + gpus]))
        launches.append((share.host, argv, environment, call.folder))
    return _run(scheduler, call, element, launches, call.streams[0], options.get("-X") == "1")
