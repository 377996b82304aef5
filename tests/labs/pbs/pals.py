"""The mpiexec of HPE's PALS. The package's docstring lists what is assumed."""

import os
import re
import signal
import subprocess
import time
import uuid

from tests.labs.stand_in.hosts import signal_all

from .launchers import own_run
from .site import Refusal

_ALIASES = {"--np": "-n", "-np": "-n", "-ppn": "--ppn", "-d": "--depth"}
_COUNT, _CPUS = r"[1-9]\d*", r"\d+(-\d+)?(,\d+(-\d+)?)*"
_FORMS = {
    "-n": _COUNT,
    "--ppn": _COUNT,
    "--depth": _COUNT,
    "--cpu-bind": rf"none|depth|list(:{_CPUS})+",
    "--env": r"(?s)\w+=.*",
    "--hostfile": ".+",
    "--hosts": ".+",
    "--wdir": ".+",
}


def _read(arguments):
    words, options, exported = list(arguments), {}, {}
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        if word == "--envall":
            continue
        name, sign, value = word.partition("=") if word.startswith("--") else (word, "", "")
        name = _ALIASES.get(name, name)
        if name not in _FORMS:
            raise Refusal(1, f"unrecognized option '{word}'")
        value = value if sign or not words else words.pop(0)
        if name in options or not re.fullmatch(_FORMS[name], value):
            raise Refusal(1, f"invalid or repeated {name} '{value}'")
        if name == "--env":
            exported.update([value.split("=", 1)])
        else:
            options[name] = value
    if not words:
        raise Refusal(1, "no program given")
    return options, exported, words


def _host_lines(run, call, options, site):
    if "--hosts" in options:
        names = options["--hosts"].split(",")
    else:
        file = os.path.join(call.folder, options.get("--hostfile", call.environment.get("PBS_NODEFILE", "")))
        try:
            names = run.read(run.hosts[0], file).split()
        except OSError as error:
            raise Refusal(1, f"cannot read the host file {file}: {error.strerror}") from None
    known = {name: host for host in run.hosts for name in (host, site.full_name(host))}
    if not names or not set(names) <= set(known):
        raise Refusal(1, f"the hosts '{','.join(names)}' are not all in the job")
    return [known[name] for name in names]


def _rank_variables(options, lines, site):
    """The host and the variables of each rank."""
    hosts = list(dict.fromkeys(lines))
    size = int(options.get("-n", len(hosts) * int(options["--ppn"]) if "--ppn" in options else len(lines)))
    per_host = int(options.get("--ppn", -(-size // len(hosts))))
    if size > per_host * len(hosts):
        raise Refusal(1, f"cannot place {size} ranks on {len(hosts)} nodes at {per_host} per node")
    if 0 < options.get("--cpu-bind", "").count(":") < min(per_host, size):
        raise Refusal(1, "the --cpu-bind list has fewer entries than a node has ranks")
    application = uuid.uuid4()
    for rank in range(size):
        node, local_rank = divmod(rank, per_host)
        variables = {"PALS_RANKID": rank, "PALS_LOCAL_RANKID": local_rank, "PALS_NODEID": node}
        variables |= {"PALS_LOCAL_SIZE": min(per_host, size - node * per_host), "PALS_APID": application}
        if site.pals_pmi:
            variables |= {"PMI_RANK": rank, "PMI_LOCAL_RANK": local_rank, "PMI_SIZE": size}
        yield hosts[node], {name: str(value) for name, value in variables.items()}


def mpiexec(scheduler, call):
    options, exported, argv = _read(call.arguments)
    folder, site, ranks = os.path.join(call.folder, options.get("--wdir", call.folder)), scheduler.site, []
    with scheduler.lock:
        run = own_run(scheduler, call, 1)
        for host, variables in _rank_variables(options, _host_lines(run, call, options, site), site):
            streams = subprocess.DEVNULL if ranks else call.streams[0], *call.streams[1:]
            ranks.append(run.adopt(host, argv, call.environment | exported | variables, folder, streams))
        run.pals_launches.append(options)

    def is_decided():
        statuses = [rank.status for rank in ranks]
        return any(statuses) or None not in statuses

    try:
        call.wait(is_decided, lambda number: signal_all(ranks, number))
        if not (failed := next((rank for rank in ranks if rank.status), None)):
            return 0
        ending = (
            f"died from signal {failed.fatal_signal}" if failed.fatal_signal else f"exited with code {failed.status}"
        )
        call.complain(f"{site.full_name(failed.host)}: rank {ranks.index(failed)} {ending}")
        signal_all(ranks, signal.SIGTERM)
        deadline = time.monotonic() + site.kill_delay
        call.wait(
            lambda: time.monotonic() > deadline or all(rank.status is not None for rank in ranks),
            lambda number: signal_all(ranks, number),
        )
        return failed.status
    finally:
        with scheduler.lock:
            for rank in ranks:
                rank.close()
