"""One run of a job: its files on each host, its processes, and how they are ended."""

import os
import shlex
import shutil
import signal
import subprocess
import time

from tests.labs.stand_in.hosts import Task, signal_all
from tests.labs.stand_in.server import MPI_VARIABLES

from .environment import AUX, hook_variables, job_variables, script_variables, tmpdir
from .logs import Logs, Relay
from .placement import exec_host, exec_vnode

DELETE, RERUN, WALLTIME = "delete", "rerun", "walltime"
_SCRIPTS = "/var/spool/pbs/mom_priv/jobs"


class Run:
    def __init__(self, job, shares, taken, site, network, home, spool):
        """Raises OSError if a log cannot be opened."""
        self.shares = shares
        self.hosts = list(dict.fromkeys(share.host for share in shares))
        self.node_lines = [share.host for share in shares for _ in range(share.chunk.mpiprocs)]
        self.stopped_for = None
        self.is_over = False
        self.is_delivered = None
        self.pals_launches = []
        self._job, self._site, self._network, self._home = job, site, network, home
        self._exec_host = exec_host(shares, taken)
        self._umask = int(job.request.attributes.get("umask", "77"), 8)
        self._tasks, self._foreign_tasks = [], []
        self.kill_at = None
        self.logs = Logs(job.id, job.attributes(), home, spool, self._umask)
        self._relays = [Relay(self.logs.output), Relay(self.logs.error)]

    def begin(self):
        for host in self.hosts:
            self._prepare(host)
        request, first = self._job.request, self.hosts[0]
        shell = request.attributes.get("Shell_Path_List", "/bin/bash")
        script = f"{_SCRIPTS}/{self._job.id}.SC"
        self._write(first, script, request.script).chmod(0o700)
        # The login shell reads the script's name from a pipe, and so runs it as a child.
        stdin, feed = os.pipe()
        os.write(feed, b"" if request.command else f"{shlex.quote(script)}\n".encode())
        os.close(feed)
        streams = stdin, self.logs.output, self.logs.error
        self._shell = self._launch(first, request.command or [shell, "-l"], script_variables(self._job, shell), streams)
        os.close(stdin)
        self._began = self._seen = time.monotonic()

    def _prepare(self, host):
        self._network.locate(host, tmpdir(self._job)).mkdir(0o700, parents=True, exist_ok=True)
        node_file = f"{AUX}/{self._job.id}"
        self._write(host, node_file, "".join(f"{self._site.full_name(name)}\n" for name in self.node_lines))
        variables = hook_variables(self.shares, host, self._site)
        if variables.get("CUDA_VISIBLE_DEVICES"):
            self._write(host, f"{node_file}.env", "".join(f"{name}={value}\n" for name, value in variables.items()))

    def _write(self, host, name, text):
        path = self._network.locate(host, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
        return path

    def _launch(self, host, argv, variables, streams):
        if self._site.hook:
            argv = [word.partition("\n")[0].strip() for word in argv]
        environment = MPI_VARIABLES | job_variables(self._job, self.shares, host, self._home) | variables
        environment |= hook_variables(self.shares, host, self._site) | {"PBS_TASKNUM": str(len(self._tasks) + 1)}
        self._tasks.append(Task(self._network, host, argv, environment, self._home, streams, self._umask))
        return self._tasks[-1]

    def has_program(self, host, name):
        folders = [self._home] if "/" in name else self._job.request.variables.get("PATH", "/bin:/usr/bin").split(":")
        return any(shutil.which(self._network.locate(host, os.path.join(folder, name))) for folder in folders)

    def spawn(self, host, argv):
        """Start a task for pbsdsh or pbs_tmrsh."""
        if len(self.hosts) == 1:
            return self._launch(host, argv, {}, (subprocess.DEVNULL, self.logs.output, self.logs.error))
        inlets = [relay.open_inlet() for relay in self._relays]
        try:
            return self._launch(host, argv, {}, (subprocess.DEVNULL, *inlets))
        finally:
            for inlet in inlets:
                os.close(inlet)

    def adopt(self, host, argv, environment, folder, streams):
        """Start a process that PBS does not signal, but that ends with the job."""
        self._foreign_tasks.append(Task(self._network, host, argv, environment, folder, streams, self._umask))
        return self._foreign_tasks[-1]

    def read(self, host, path):
        return self._network.locate(host, path).read_text()

    def signal(self, number):
        signal_all(self._first_host_tasks(), number)

    def _first_host_tasks(self):
        return [task for task in self._tasks if task.host == self.hosts[0]]

    def stop(self, reason):
        if not self.stopped_for:
            self.kill_at, self.stopped_for = time.monotonic() + self._site.kill_delay, reason
            self.signal(signal.SIGTERM)

    @property
    def seconds_used(self):
        return int((self._seen - self._began) / self._site.second)

    def pump(self):
        for relay in self._relays:
            relay.pump()

    def watch(self):
        """Say whether the run has come to its end."""
        self.pump()
        self._seen, limit = time.monotonic(), self._job.request.walltime
        if self.stopped_for:
            # The login shell dies at once, but the script's traps get their time.
            return self._seen >= self.kill_at or not any(task.processes() for task in self._first_host_tasks())
        if self._shell.status is not None:
            return True
        if limit is not None and self.seconds_used > limit:
            self.logs.error.write(
                f"=>> PBS: job killed: walltime {self.seconds_used} exceeded limit {limit}\n".encode()
            )
            self.stop(WALLTIME)
        return False

    def close(self):
        """Kill what is left, and return the login shell's Exit_status."""
        for each in (*self._tasks, *self._foreign_tasks, *self._relays, self.logs):
            each.close()
        for host in self.hosts:
            shutil.rmtree(self._network.locate(host, tmpdir(self._job)), ignore_errors=True)
        self.is_over = True
        return exit_status(self._shell)

    def attributes(self):
        return {
            "exec_host": self._exec_host,
            "exec_vnode": exec_vnode(self.shares),
            "session_id": self._shell.pid,
            "jobdir": str(self._home),
            "Stageout_status": None if self.is_delivered is None else int(self.is_delivered),
        }


def exit_status(task):
    return 256 + task.fatal_signal if task.fatal_signal else task.status
