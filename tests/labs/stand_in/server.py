"""Installs commands in a folder and answers them."""

import abc
import contextlib
import marshal
import os
import select
import socket
import sys
import threading
from pathlib import Path

TICK = 0.01

# What MPI needs to run as (mapped) root, with loopback for a network.
MPI_VARIABLES = {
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
        # Not buffered, as the numbers of signals may follow.
        length = int.from_bytes(connection.recv(4, socket.MSG_WAITALL), "big")
        message = connection.recv(length, socket.MSG_WAITALL) if length else b""
        self.command, self.arguments, environment, self.folder = marshal.loads(message)
        self.environment = dict(item.split("=", 1) for item in os.fsdecode(environment).split("\0") if "=" in item)

    def read(self):
        with open(self.streams[0], "rb", closefd=False) as file:
            return file.read().decode(errors="surrogateescape")

    def say(self, text, end="\n", stream=1):
        with open(self.streams[stream], "wb", closefd=False) as file:
            file.write((text + end).encode(errors="surrogateescape"))

    def complain(self, text):
        self.say(text, stream=2)

    def wait(self, predicate, on_signal=None):
        while not predicate():
            if select.select([self._connection], [], [], TICK)[0]:
                if not (relayed := self._connection.recv(1)):
                    raise ConnectionError("the command was killed")
                on_signal(relayed[0])


class Server(abc.ABC):
    """Answers the commands in .bin, and ticks .scheduler, for the length of a `with` block."""

    def __init__(self, folder, commands, relayed=None):
        self._folder = folder
        self.bin = folder / "bin"
        self.bin.mkdir(parents=True)
        source = Path(__file__).with_name("client.py").read_text()
        numbers = {command: [int(number) for number in signals] for command, signals in (relayed or {}).items()}
        self._client = folder / "client"
        self._client.write_text(f"#!{sys.executable} -IS\n" + source.replace("RELAYED = {}", f"RELAYED = {numbers}"))
        self._client.chmod(0o755)
        for command in commands:
            self.install(command)

    def install(self, command):
        (self.bin / command).symlink_to(self._client)

    @abc.abstractmethod
    def run(self, call):
        """Carry out a command and return its status."""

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
            raise RuntimeError("the stand-in itself failed") from self._faults[0]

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
            connection.send(bytes([self.run(Call(connection, streams))]))
