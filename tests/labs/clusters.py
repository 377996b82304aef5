"""One way to run a script on either scheduler. The fixtures `slurm`, `lsf` and `cluster` give a Cluster."""

import abc
import contextlib
import fcntl
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.labs import forks
from tests.labs.lsf import StandIn
from tests.labs.stand_in.hosts import namespace_problem

LABS = Path(__file__).parent
SCHEDULER_VARIABLES = ("SLURM_", "SBATCH_", "SRUN_", "LSB_", "LSF_", "PBS_", "PALS_")


def need(condition, reason):
    """Skip the test for want of a lab or tool, or fail it if HPCGEN_TEST_REQUIRE_LABS=1."""
    __tracebackhide__ = True
    if condition:
        return
    if os.environ.get("HPCGEN_TEST_REQUIRE_LABS") == "1":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def wait_until(predicate, timeout=30):
    """Return the predicate's first true value, or raise TimeoutError."""
    start = time.monotonic()
    while not (value := predicate()):
        waited = time.monotonic() - start
        if waited > timeout:
            raise TimeoutError(f"gave up after {timeout} s")
        # Asking Slurm or searching /proc takes CPU time from what is waited for.
        time.sleep(min(0.02 + waited / 8, 0.3))
    return value


class Refused(Exception):
    """The scheduler did not take the job. The message is its own."""


@dataclass(frozen=True)
class Finished:
    """A job that has ended. An array has the status and state of its worst element, and the logs of all."""

    id: str
    status: int | None  # 128 + N after signal N; None if the job never started
    state: str  # the scheduler's word: COMPLETED, FAILED, CANCELLED, TIMEOUT; DONE, EXIT
    log: str  # output, then errors, without LSF's job report


class Cluster(abc.ABC):
    """Two nodes with four GPUs each, for the length of one test."""

    profile: str
    submitter: str
    own_launcher: str  # one that needs nothing but the scheduler

    def __init__(self, root, variables, programs):
        self.hosts = ["n1", "n2"]
        self.folder = root / "work"  # every node sees it
        self.bin = root / "bin"  # first on PATH, for stand-in programs
        self.folder.mkdir()
        self.bin.mkdir()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(SCHEDULER_VARIABLES)}
        self.env |= variables
        self.env["PATH"] = f"{self.bin}:{programs}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env["PWD"] = str(self.folder)
        self._teardown = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._teardown.close()

    def command(self, *argv, input=None, timeout=120):
        """Run a client command in .folder with .env."""
        return forks.run(argv, input=input or "", env=self.env, cwd=self.folder, timeout=timeout)

    def program(self, name, text):
        """Put an executable script in .bin."""
        path = self.bin / name
        path.write_text(text)
        path.chmod(0o755)
        return path

    def submit(self, script, *options):
        """Pipe the script to sbatch or bsub and return the job's id, or raise Refused."""
        result = self.command(self.submitter, *options, input=script)
        found = re.search(r"^(?:Submitted batch job |Job <|(?=\d+$))(\d+)", result.stdout, re.MULTILINE)
        if not found:
            raise Refused(result.stderr.strip())
        return found[1]

    def run(self, script, *options, timeout=90):
        return self.wait(self.submit(script, *options), timeout)

    def wait(self, job, timeout=90):
        try:
            wait_until(lambda: self._has_ended(job), timeout)
        except TimeoutError as error:
            raise TimeoutError(f"job {job} has not ended: {error}\n{self._describe(job)}") from None
        status, state = max(self._outcomes(job), key=lambda pair: (pair[1] not in ("COMPLETED", "DONE"), pair[0] or 0))
        done = Finished(str(job), status, state, self.log(job))
        print(f"job {job}, {state}:", ascii(done.log[-6000:]).replace("\\n", "\n"))  # pytest shows it if the test fails
        return done

    def export(self, **variables):
        """Set variables that jobs will find."""
        self.env |= variables

    def number(self, job):
        """What HPCGEN_JOB_ID and the names of files have of a job's id."""
        return job

    def numbered(self, text):
        """The text with each GPU named by its number on its host."""
        return text

    def processes(self, marker):
        """The ids of live processes, on any node, whose command line holds the marker."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if os.fsencode(marker) in path.read_bytes().replace(b"\0", b" "):
                    found.append(int(path.parent.name))
        return found

    @abc.abstractmethod
    def alone(self):
        """Keep other tests' jobs off the cluster from now on, so that GPU numbers are exact."""

    @abc.abstractmethod
    def hold_gpus(self, host, count):
        """Have another job take the host's first GPUs until the test ends. Implies alone()."""

    @abc.abstractmethod
    def cancel(self, job):
        """Ask the scheduler to end the job, without waiting for it."""

    @abc.abstractmethod
    def log(self, job):
        """What the job's log files hold now. LSF fills them only when the job ends."""

    @abc.abstractmethod
    def _has_ended(self, job): ...

    @abc.abstractmethod
    def _outcomes(self, job):
        """The status and state of each element."""

    @abc.abstractmethod
    def _describe(self, job):
        """What a person needs to see why the job is stuck."""


def read_logs(paths):
    files = [Path(path) for path in dict.fromkeys(paths) if path and os.path.isfile(path)]
    return "".join(file.read_bytes().decode(errors="surrogateescape") for file in files)


@functools.cache
def slurm_lab():
    """The variables that point clients at the Slurm lab; empty if it is down."""
    printed = subprocess.run([LABS / "slurm-lab", "env"], capture_output=True, text=True).stdout
    variables = dict(word.split("=", 1) for word in shlex.split(printed) if "=" in word)
    sinfo = Path(variables.get("PATH", "").removesuffix(":$PATH"), "sinfo")
    if sinfo.is_file() and subprocess.run([sinfo], capture_output=True).returncode == 0:
        return variables | {"PATH": str(sinfo.parent)}
    return {}


@functools.cache
def slurm_problem():
    """Why this checkout's tests cannot use the Slurm lab; empty if they can."""
    if not slurm_lab():
        return "the Slurm lab is down: start it as root with `tests/labs/slurm-lab up`"
    argv = [LABS / "slurm-lab", "hidden", LABS.parents[1], sys.prefix, sys.base_prefix]
    if hidden := subprocess.check_output(argv, text=True).splitlines():
        return (
            f"the Slurm lab cannot see {' or '.join(dict.fromkeys(hidden))}: of /tmp its nodes see only the checkout "
            "that started it. Start one from this checkout, in a SLURM_LAB_DIR of its own"
        )
    return ""


def _slurm_log(row, pattern):
    in_array = row["ArrayTaskID"].isdigit()
    if in_array and pattern == f"{row['WorkDir']}/slurm-{row['JobID']}.out":
        pattern = "slurm-%A_%a.out"
    values = {"%": "%", "x": row["Name"], "u": row["UserName"], "N": row["BatchHost"], "s": "batch"}
    values |= {"j": row["JobID"], "J": row["JobID"], "A": row["ArrayJobID"]}
    values["a"] = row["ArrayTaskID"] if in_array else "4294967294"
    if "\\" in pattern:
        name = re.sub(r"\\(.)", r"\1", pattern)
    else:
        name = re.sub(r"%(\d*)([%xuNsjJAa])", lambda found: values[found[2]].zfill(int(found[1] or 0)), pattern)
    return pattern and os.path.join(row["WorkDir"], name)


class SlurmCluster(Cluster):
    """The real Slurm that `slurm-lab up` started, shared with every other test on the machine."""

    profile = "slurm"
    submitter = "sbatch"
    own_launcher = "srun"

    def __init__(self):
        need(not slurm_problem(), slurm_problem())
        lab = slurm_lab()
        self._shared = Path(lab["SLURM_LAB_SHARED"])
        self._root = Path(tempfile.mkdtemp(prefix="test-", dir=self._shared))
        super().__init__(self._root, lab, lab["PATH"])
        self._teardown.callback(shutil.rmtree, self._root, ignore_errors=True)
        self._lock = self._teardown.enter_context((self._shared / "tests.lock").open("a"))
        self._teardown.callback(self._cancel_own_jobs)
        self._submitted = set()
        self._lock_mode = None
        self._take_lock(fcntl.LOCK_SH)

    def _take_lock(self, mode):
        if mode == self._lock_mode:
            return
        fcntl.flock(self._lock, fcntl.LOCK_UN)
        # A test that waits to be alone holds the gate, so newcomers cannot starve it.
        with (self._shared / "gate.lock").open("a") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            fcntl.flock(self._lock, mode)
        self._lock_mode = mode

    def _ask(self, program, *arguments):
        """Run the lab's own client, whatever the test has done to .env and .bin."""
        argv = [Path(slurm_lab()["PATH"], program), *map(str, arguments)]
        return subprocess.run(argv, env={}, capture_output=True, errors="surrogateescape", check=True).stdout

    def _cancel_own_jobs(self):
        def live():
            # The folder also identifies jobs that a command submitted on the test's behalf.
            rows = (line.partition(" ") for line in self._ask("squeue", "-h", "-o", "%F %Z").splitlines())
            return {job for job, _, folder in rows if job in self._submitted or Path(folder).is_relative_to(self._root)}

        if jobs := live():
            self.command(Path(slurm_lab()["PATH"], "scancel"), *jobs)
            wait_until(lambda: not live(), 60)

    def submit(self, script, *options):
        job = super().submit(script, *options)
        self._submitted.add(job)
        return job

    def alone(self):
        self._take_lock(fcntl.LOCK_EX)

    def hold_gpus(self, host, count):
        self.alone()
        options = (f"--nodelist={host}", f"--gres=gpu:{count}", "--output=/dev/null", "--time=10")
        job = self.submit("#!/bin/sh\nexec sleep 600\n", *options)
        wait_until(lambda: self._ask("squeue", "-h", "-j", job, "-o", "%T").strip() == "RUNNING", 60)

    def cancel(self, job):
        self._ask("scancel", job)

    def need_accounting(self):
        """Also for the partitions capped, scav and owner."""
        is_full = "accounting_storage/slurmdbd" in self._ask("scontrol", "show", "config")
        # The lab of another Debian release cannot have it.
        if not is_full and os.environ.get("SLURM_LAB_SUITE"):
            pytest.skip("this Slurm lab has no accounting")
        need(is_full, "the Slurm lab has no accounting: start it with SLURM_LAB_FULL=1")

    def forget(self):
        """Leave the jobs that have ended to sacct alone, within 12 s. .wait() and .log() then no longer find them."""
        self.alone()
        subprocess.run([LABS / "slurm-lab", "forget"], check=True)

    def _records(self, job):
        """Each element's fields. Unlike scontrol, which expands them wrongly, squeue gives log patterns as typed."""
        fields = "JobID ArrayJobID ArrayTaskID Name UserName State exit_code BatchHost WorkDir STDOUT STDERR"
        layout = ",".join(f"{field}:\x1f" for field in fields.split())
        printed = self._ask("squeue", "-h", "-r", "-t", "all", "-j", job, "-O", layout)
        rows = [dict(zip(fields.split(), line.split("\x1f"), strict=True)) for line in printed.split("\x1f\n")[:-1]]
        return sorted(rows, key=lambda row: row["ArrayTaskID"].zfill(10))

    def log(self, job):
        return read_logs(_slurm_log(row, row[stream]) for row in self._records(job) for stream in ("STDOUT", "STDERR"))

    def _has_ended(self, job):
        ends = ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "OUT_OF_MEMORY")
        return all(row["State"] in ends for row in self._records(job))

    def _outcomes(self, job):
        for row in self._records(job):
            # CODE:SIGNAL, or in Slurm 22.05 a wait status.
            code, _, signal = row["exit_code"].partition(":")
            code, signal = (int(code), int(signal)) if signal else divmod(int(code), 256)
            status = 128 + signal if signal else code
            yield status if row["BatchHost"] in self.hosts else None, row["State"]

    def _describe(self, job):
        return self._ask("squeue", "-j", job) + self.log(job)


class LsfCluster(Cluster):
    """A stand-in LSF of the test's own: see tests.labs.lsf."""

    profile = "lsf"
    submitter = "bsub"
    own_launcher = "blaunch"

    def __init__(self, root):
        need(not namespace_problem(), f"the LSF stand-in needs Linux namespaces: {namespace_problem()}")
        visible = [LABS, sys.prefix, sys.base_prefix, slurm_lab().get("SLURM_LAB_SHARED", root)]
        self._lsf = StandIn(root / "lsf", visible)
        super().__init__(root, self._lsf.variables, self._lsf.bin)
        self._teardown.enter_context(self._lsf)
        self._scheduler = self._lsf.scheduler
        self.configure(login_path=f"{self.bin}:{self._lsf.bin}:/usr/bin:/bin")

    def configure(self, **settings):
        """Change fields of tests.labs.lsf.Site."""
        self._lsf.configure(**settings)
        self.hosts = list(self._scheduler.site.hosts)

    def request(self, job):
        """What LSF understood the job to ask for: a tests.labs.lsf.Request. Submit with -H to run nothing."""
        return self._elements(job)[0].job.request

    def mail(self, job):
        """What LSF mailed, which includes any output that it could not store."""
        return "".join(element.mail for element in self._elements(job))

    def alone(self):
        """No other test shares this cluster."""

    def hold_gpus(self, host, count):
        self._scheduler.hold_gpus(host, count)

    def cancel(self, job):
        self.command(self._lsf.bin / "bkill", job)

    def _elements(self, job):
        return self._scheduler.find(str(job))

    def log(self, job):
        elements = self._elements(job)
        text = read_logs(path for element in elements for path in (element.output, element.error))
        if not self.request(job).output:
            text = self.mail(job) + text
        # A report quotes the script, where an assertion would find what it looks for without the job having run.
        for element in elements:
            for report in element.reports:
                text = text.replace(report, "")
        return text

    def _has_ended(self, job):
        elements = self._elements(job)
        if elements[0].state == "PEND" and not self.request(job).slots:
            raise TimeoutError(f"it fits no hosts and would wait for ever: {self.request(job)}")
        return all(element.ended for element in elements)

    def _outcomes(self, job):
        return [(element.status, element.state) for element in self._elements(job)]

    def _describe(self, job):
        return "".join(
            f"{element.label} {element.state} {element.pend_reason}\n{element.spooled('out')}{element.spooled('err')}"
            for element in self._elements(job)
        )
