"""LSF's commands and configuration."""

import dataclasses

from tests.labs.stand_in.server import MPI_VARIABLES, Server

from . import control, job_queries, launchers, queries
from .scheduler import Scheduler
from .site import Refusal

_ACTIONS = [control.bsub, control.bkill, control.brequeue, control.bstop, control.bresume, control.bpeek]
_ACTIONS += [launchers.blaunch, launchers.jsrun]
_QUERIES = [job_queries.bjobs, job_queries.bhist, queries.bqueues, queries.bhosts, queries.bparams]
_QUERIES += [queries.lshosts, queries.lsid, queries.bmgroup]
_COMMANDS = {command.__name__: command for command in _ACTIONS + _QUERIES}


class StandIn(Server):
    """A cluster for the length of a `with` block. Put .bin on PATH and .variables in the environment.

    Each host has its own /tmp. Of the real one it sees only the trees that hold `folder` and the `visible` paths.
    """

    def __init__(self, folder, visible=()):
        super().__init__(folder, _COMMANDS)
        for name in ("conf", "spool"):
            (folder / name).mkdir()
        self.variables = {"LSF_ENVDIR": str(folder / "conf"), "LSF_BINDIR": str(self.bin)}
        self.scheduler = Scheduler(folder, visible, self.variables | MPI_VARIABLES)
        self.configure()

    def configure(self, **settings):
        site = dataclasses.replace(self.scheduler.site, **settings)
        (self._folder / "conf" / "lsf.conf").write_text(site.lsf_conf())
        self.scheduler.configure(site)

    def run(self, call):
        command = _COMMANDS[call.command]
        if command in (control.bsub, *_QUERIES) and self.scheduler.site.banner:
            call.say(self.scheduler.site.banner)
        try:
            return command(self.scheduler, call) or 0
        except Refusal as refusal:
            call.complain(str(refusal))
            return 255
