"""PBS's commands and configuration."""

import dataclasses
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2

from tests.labs.stand_in.server import Server

from . import control, job_queries, launchers, pals, site_queries
from .scheduler import Scheduler
from .site import VERSION, Refusal

_PBS = [control.qsub, control.qdel, control.qhold, control.qrls, control.qalter, control.qsig, control.qrerun]
_PBS += [job_queries.qstat, job_queries.qselect, site_queries.pbsnodes, launchers.pbsdsh, launchers.pbs_tmrsh]
_COMMANDS = {command.__name__: command for command in (*_PBS, pals.mpiexec)}
_RELAYED = {"pbsdsh": (SIGHUP, SIGINT, SIGTERM), "mpiexec": (SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2)}


class StandIn(Server):
    """A cluster for the length of a `with` block. Put .bin on PATH, and on that of the profile in `home`.

    Each host has its own /tmp, /var/tmp and /var/spool. Of the real ones it sees only the trees that hold `folder` and
    the `visible` paths.
    """

    def __init__(self, folder, home, visible=()):
        super().__init__(folder, [command.__name__ for command in _PBS], _RELAYED)
        (folder / "spool").mkdir()
        self.scheduler = Scheduler(folder, [home, *visible], home)
        self.configure()

    def configure(self, **settings):
        site = dataclasses.replace(self.scheduler.site, **settings)
        (self.bin / "mpiexec").unlink(missing_ok=True)
        if site.pals:
            self.install("mpiexec")
        self.scheduler.configure(site)

    def run(self, call):
        command = _COMMANDS[call.command]
        if command in _PBS and call.arguments == ["--version"]:
            call.say(f"pbs_version = {VERSION}")
            return 0
        try:
            return command(self.scheduler, call) or 0
        except Refusal as refusal:
            if str(refusal):
                call.complain(f"{call.command}: {refusal}")
            return refusal.status
