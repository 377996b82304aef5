"""`python -m hpcgen` without the start-up: each call is a fork of a server that has the imports loaded.

A call is still a process, with its own streams, folder, variables and status. So it may be signalled, and it leaves no
state behind for the next. A test of the start-up itself gives HPCGEN to `subprocess`.
"""

import atexit
import contextlib
import gc
import importlib
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future, wait
from multiprocessing.connection import Connection
from pathlib import Path

HPCGEN = [sys.executable, "-m", "hpcgen"]
_TEXT = {"encoding": "utf-8", "errors": "surrogateescape"}


def _read_at_start(environment):
    """The variables that a process would overlook once it has started."""
    prefixes = ("PYTHON", "LANG", "LC_", "LD_", "TZ")
    return {name: value for name, value in environment.items() if name.startswith(prefixes)}


_idle = []


def run(argv, *, input, env, cwd, timeout):
    """As subprocess.run with captured text. It forks if the command is hpcgen, and a fork would behave the same."""
    argv = [str(word) for word in argv]
    if argv[:3] != HPCGEN or _read_at_start(env) != _read_at_start(os.environ):
        return subprocess.run(argv, input=input, env=env, cwd=cwd, capture_output=True, timeout=timeout, **_TEXT)
    server = next((server for server in _idle if server.variables == _read_at_start(env)), None)
    if server:
        _idle.remove(server)
    server = server or _Server()
    result = server.run(argv, input, dict(env), os.path.abspath(cwd or "."), timeout)
    _idle.append(server)  # not after an error, which may leave an answer unread
    return result


def _in_background(function, *arguments):
    future = Future()
    threading.Thread(target=lambda: future.set_result(function(*arguments)), daemon=True).start()
    return future


def _read(descriptor):
    with open(descriptor, **_TEXT) as pipe:
        return pipe.read()


def _write(descriptor, text):
    with contextlib.suppress(BrokenPipeError), open(descriptor, "w", **_TEXT) as pipe:
        pipe.write(text)


def _umask():
    # Asking os.umask would change it for a moment, under the threads of an LSF stand-in.
    return int(Path("/proc/self/status").read_text().partition("Umask:")[2].split()[0], 8)


class _Server:
    """Runs one call at a time, and ends when its socket closes."""

    def __init__(self):
        self.variables = _read_at_start(os.environ)
        self._socket, theirs = socket.socketpair()
        self._messages = Connection(os.dup(self._socket.fileno()))
        # Python sets up its streams by their kind, so these are pipes as those of a call are.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, str(theirs.fileno())],
                cwd=Path(__file__).parents[2],
                env=self.variables,  # nothing of the test that happens to be first
                pass_fds=[theirs.fileno()],
                **pipes,
            )
        atexit.register(self._close)
        try:
            self._messages.recv()
        except EOFError:
            raise RuntimeError(f"hpcgen cannot be loaded:\n{self._process.stderr.read().decode()}") from None

    def _close(self):
        self._socket.close()
        self._messages.close()
        with self._process:
            self._process.kill()

    def run(self, argv, input, env, cwd, timeout):
        (stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        socket.send_fds(self._socket, [b"."], [stdin, stdout, stderr])
        for descriptor in (stdin, stdout, stderr):
            os.close(descriptor)
        self._messages.send((argv[3:], env, cwd, _umask()))
        process = self._messages.recv()
        _in_background(_write, feed, input)
        answers = [_in_background(self._messages.recv), _in_background(_read, output), _in_background(_read, errors)]
        try:
            if wait(answers, timeout).not_done:
                raise subprocess.TimeoutExpired(argv, timeout)
        finally:
            if not answers[0].done():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
        return subprocess.CompletedProcess(argv, *(answer.result() for answer in answers))


def _load():
    import hpcgen

    for module in pkgutil.walk_packages(hpcgen.__path__, "hpcgen."):
        if not module.name.startswith(("hpcgen.__main__", "hpcgen.templates")):
            importlib.import_module(module.name)
    # Models and templates are built at their first use.
    os.chdir("/")
    for profile in ("slurm", "lsf", "pbs", "local"):
        hpcgen.render({"command": "true"}, profile)
    gc.freeze()


def _serve(descriptor):
    """Returns in each fork, once that is set up for its call."""
    with socket.socket(fileno=descriptor) as requests, Connection(os.dup(descriptor)) as messages:
        messages.send("ready")
        while streams := socket.recv_fds(requests, 1, 3)[1]:
            words, env, cwd, umask = messages.recv()
            process = os.fork()
            for number, stream in enumerate(streams):
                if not process:
                    os.dup2(stream, number)
                os.close(stream)
            if not process:
                os.chdir(cwd)
                os.umask(umask)
                os.environ.clear()
                os.environ.update(env)
                sys.argv[1:] = words
                return
            messages.send(process)
            messages.send(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
    sys.exit()


def _run_and_exit():
    """Taking the modules apart at the exit would cost as much as the call."""
    try:
        runpy.run_module("hpcgen", run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as ending:
        if not isinstance(ending.code, int):
            raise
        status = ending.code
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    _load()
    _serve(int(sys.argv[1]))
    _run_and_exit()
