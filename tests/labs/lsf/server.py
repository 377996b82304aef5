"""Installs the commands in a folder and answers them."""

import contextlib
import dataclasses
import marshal
import os
import select
import socket
import sys
import threading
from pathlib import Path

from . import control, job_queries, launchers, queries
from .scheduler import TICK, Scheduler
from .site import Refusal

_ACTIONS = [control.bsub, control.bkill, control.brequeue, control.bstop, control.bresume, control.bpeek]
_ACTIONS += [launchers.blaunch, launchers.jsrun]
_QUERIES = [job_queries.bjobs, job_queries.bhist, queries.bqueues, queries.bhosts, queries.bparams]
_QUERIES += [queries.lshosts, queries.lsid, queries.bmgroup]
_COMMANDS = {command.__name__: command for command in _ACTIONS + _QUERIES}

# What MPI needs to run as (mapped) root, with loopback for a network.
_MPI_VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,vader,tcp",
    "OMPI_MCA_pml": "ob1",
}


class Call:
    """One run of a command."""

    def __init__(self, connection, streams):
        self._connection = connection
        self.streams = streams
        with connection.makefile("rb") as file:
            self.command, self.arguments, environment, self.folder = marshal.load(file)
        self.environment = dict(item.split("=", 1) for item in os.fsdecode(environment).split("\0") if "=" in item)

    def read(self):
        with open(self.streams[0], "rb", closefd=False) as file:
            return file.read().decode(errors="surrogateescape")

    def say(self, text, end="\n", stream=1):
        with open(self.streams[stream], "wb", closefd=False) as file:
            file.write((text + end).encode(errors="surrogateescape"))

    def complain(self, text):
        self.say(text, stream=2)

    def banner(self, site):
        if site.banner:
            self.say(site.banner)

    def wait(self, predicate):
        while not predicate():
            if select.select([self._connection], [], [], TICK)[0]:
                raise ConnectionError("the command was killed")


class StandIn:
    """A cluster for the length of a `with` block. Put .bin on PATH and .variables in the environment.

    Each host has its own /tmp. Of the real one it sees only the trees that hold `folder` and the `visible` paths.
    """

    def __init__(self, folder, visible=()):
        self._folder = folder
        self.bin = folder / "bin"
        for name in ("bin", "conf", "spool"):
            (folder / name).mkdir(parents=True)
        client = folder / "client"
        client.write_text(f"#!{sys.executable} -IS\n{Path(__file__).with_name('client.py').read_text()}")
        client.chmod(0o755)
        for name in _COMMANDS:
            (self.bin / name).symlink_to(client)
        self.variables = {"LSF_ENVDIR": str(folder / "conf"), "LSF_BINDIR": str(self.bin)}
        self.scheduler = Scheduler(folder, visible, self.variables | _MPI_VARIABLES)
        self.configure()

    def configure(self, **settings):
        site = dataclasses.replace(self.scheduler.site, **settings)
        (self._folder / "conf" / "lsf.conf").write_text(site.lsf_conf())
        self.scheduler.configure(site)

    def __enter__(self):
        self._listener = socket.socket(socket.AF_UNIX)
        folder = os.open(self._folder, os.O_PATH)
        self._listener.bind(f"/proc/self/fd/{folder}/socket")
        os.close(folder)
        self._listener.listen()
        self._stopping = False
        self._faults = []
        self._thread = self._spawn(self._serve)
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.join()
        self.scheduler.close()
        if self._faults:
            raise RuntimeError("the LSF stand-in itself failed") from self._faults[0]

    def _spawn(self, function, *arguments):
        def guarded():
            try:
                function(*arguments)
            except Exception as fault:
                self._faults.append(fault)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _serve(self):
        with self._listener:
            while not self._stopping:
                if select.select([self._listener], [], [], TICK)[0]:
                    self._spawn(self._answer, self._listener.accept()[0])
                self.scheduler.tick()

    def _answer(self, connection):
        # A client may be killed at any point.
        with connection, contextlib.suppress(ConnectionError, EOFError), contextlib.ExitStack() as stack:
            streams = socket.recv_fds(connection, 1, 3)[1]
            for stream in streams:
                stack.callback(os.close, stream)
            call = Call(connection, streams)
            command = _COMMANDS[call.command]
            if command in _QUERIES:
                call.banner(self.scheduler.site)
            try:
                status = command(self.scheduler, call) or 0
            except Refusal as refusal:
                call.complain(str(refusal))
                status = 255
            connection.send(bytes([status]))
