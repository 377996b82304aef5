"""Hosts made of Linux namespaces. A user namespace stands in for root."""

import atexit
import contextlib
import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

_IS_ROOT = os.getuid() == 0
_BECOME_ROOT = [] if _IS_ROOT else ["--user", "--map-root-user"]
_STAY_ROOT = [] if _IS_ROOT else ["--user", "--preserve-credentials"]
_SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# Both keepers last until their input closes, so nothing survives the death of the scheduler's process.
_NETWORK_KEEPER = """
import fcntl, _socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
fcntl.ioctl(_socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
print(flush=True)
sys.stdin.read()
"""
_TASK_KEEPER = """
set -e
echo "$1" >/proc/sys/kernel/hostname 2>&- || hostname "$1"
shift
while [ "$1" ]; do
    mount --rbind "$1" "$2"
    shift 2
done
set +e
echo
read -r _
found=yes
while [ "$found" ]; do
    found=
    for process in /proc/[0-9]*; do
        if [ "$process" != /proc/$$ ] && [ "$process/ns/uts" -ef /proc/$$/ns/uts ]; then
            kill -9 "${process#/proc/}" && found=yes
        fi
    done
done
"""


def _program(name):
    return shutil.which(name, path=_SYSTEM_PATH) or name


@functools.cache
def namespace_problem():
    """Why hosts cannot be made on this machine; empty if they can."""
    try:
        argv = [_program("unshare"), *_BECOME_ROOT, "--net", "--uts", "--mount", "true"]
        return subprocess.run(argv, capture_output=True, text=True).stderr.strip()
    except OSError as error:
        return str(error)


def _start_keeper(argv):
    pipe = subprocess.PIPE
    keeper = subprocess.Popen(
        argv, stdin=pipe, stdout=pipe, stderr=pipe, cwd="/", env={"PATH": _SYSTEM_PATH}, start_new_session=True
    )
    if not keeper.stdout.readline():
        raise RuntimeError(f"cannot make a host: {keeper.communicate()[1].decode()}")
    return keeper


@functools.cache
def _loopback():
    """The process that holds this one's private network. Making it costs as much as a short job."""
    keeper = _start_keeper([_program("unshare"), *_BECOME_ROOT, "--net", sys.executable, "-IS", "-c", _NETWORK_KEEPER])
    atexit.register(keeper.communicate)
    return keeper.pid


def write_hosts_file(folder, names):
    """Give each entry, which is a host's name and then its aliases, an address."""
    # No host has 127.0.0.1, or MPI launchers would take it for the local one.
    lines = [f"127.0.{number // 256}.{number % 256} {name}" for number, name in enumerate(["localhost", *names], 1)]
    # PyTorch warns unless it can name its peers, whose addresses it sees in IPv6 form.
    (folder / "hosts").write_text("".join(f"{line}\n::ffff:{' '.join(line.split()[:2])}-v6\n" for line in lines))


class Network:
    """A cluster's hosts. Their loopback is the worker's own, so tests that run side by side may use the same ports.

    Each has its own `private` folders. Of the real ones it sees only the trees that hold `folder` and `visible`.
    """

    def __init__(self, folder, visible, private=("/tmp",)):
        self._folder = folder
        self._private = [Path(path) for path in private]
        paths = [Path(path).resolve() for path in (folder, *visible)]
        trees = {tree for path in paths for tree in (path, *path.parents)}
        self._kept = sorted(tree for tree in trees if tree.parent in self._private)
        self.enter = [_program("nsenter"), f"--target={_loopback()}", *_STAY_ROOT, "--net"]

    def locate(self, host, path):
        """Where this process finds what the host calls `path`."""
        path = Path(path)
        is_private = any(map(path.is_relative_to, self._private)) and not any(map(path.is_relative_to, self._kept))
        return self._own(host, path) if is_private else path

    def mounts(self, host):
        """The source and then the target of each mount, in order."""
        words = [self._folder / "hosts", "/etc/hosts"]
        for path in (*self._kept, *self._private):
            own = self._own(host, path)
            own.mkdir(parents=True, exist_ok=True)
            words += (path, own) if path in self._kept else (own, path)
        return words

    def _own(self, host, path):
        return self._folder / "private" / host / path.relative_to("/")


class Task:
    """A program on a host. Its own UTS namespace marks all its descendants, even those that detach."""

    def __init__(self, network, host, argv, environment, folder, streams, umask=-1):
        self.host = host
        arguments = [host, *network.mounts(host)]
        self._keeper = _start_keeper(
            [*network.enter, "unshare", "--uts", "--mount", "sh", "-c", _TASK_KEEPER, "lab-host", *arguments]
        )
        self._namespace = os.readlink(f"/proc/{self._keeper.pid}/ns/uts")
        enter = [_program("nsenter"), f"--target={self._keeper.pid}", *_STAY_ROOT, "--net", "--uts", "--mount"]
        stdin, stdout, stderr = streams
        self._process = subprocess.Popen(
            [*enter, _program("env"), "--default-signal", f"--chdir={folder}", *argv],
            env=environment | {"PWD": str(folder)},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            umask=umask,
            start_new_session=True,
        )

    @property
    def status(self):
        """None while the program runs."""
        code = self._process.poll()
        return 128 - code if code and code < 0 else code

    @property
    def fatal_signal(self):
        """The signal that ended the program, or 0."""
        return max(0, -(self._process.poll() or 0))

    @property
    def pid(self):
        return self._process.pid

    def processes(self):
        if self._keeper.returncode is not None:
            return set()
        # The program itself may not have entered the namespace yet.
        found = {self._process.pid} if self.status is None else set()
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{name}/ns/uts") == self._namespace:
                    found.add(int(name))
        return found - {self._keeper.pid}

    def close(self):
        """Kill whatever is left."""
        if self._keeper.returncode is None:
            self._process.kill()
            self._keeper.communicate()
            self._process.wait()


def signal_all(tasks, number):
    for process in sorted({process for task in tasks for process in task.processes()}):
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, number)
