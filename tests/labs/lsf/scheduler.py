"""Starts jobs when they fit, signals them when they must end, and records the outcome."""

import os
import re
import signal
import subprocess
import threading
import time
from collections import Counter

from tests.labs.stand_in.hosts import Network, Task, signal_all, write_hosts_file

from .dependencies import MET, NEVER, parse_dependency
from .environment import job_variables
from .jobs import Element, Job
from .options import interpreter
from .placement import Share, place
from .site import LAUNCH_NODE, Site

KILLED = "TERM_OWNER: job killed by owner"
KILLED_IN_BULK = "TERM_BUCKET_KILL: job killed with bkill -b"
REQUEUED = "TERM_REQUEUE_OWNER: job killed and requeued by owner"
_OVERRAN = "TERM_RUNLIMIT: job killed after reaching LSF run time limit"
_ORPHANED = "TERM_ORPHAN_SYSTEM: orphaned job terminated automatically by LSF"


class Scheduler:
    """Callers hold .lock to change anything."""

    def __init__(self, folder, visible, variables):
        self.site = Site()
        self.lock = threading.RLock()
        self.elements = []
        self.variables = variables  # the site's own, which every process has
        self._folder = folder
        self._visible = visible
        self._network = None
        self._held = []
        self._last_id = 100
        self._changed = False
        self._closed = False

    def configure(self, site):
        with self.lock:
            self.site = site
            write_hosts_file(self._folder, [*site.hosts, LAUNCH_NODE])
            self._changed = True

    def find(self, job):
        """The elements of `12`, `12[3]`, `12[1-9:2,12]`, `12[3]@west`, or the newest job with that name."""
        if found := re.fullmatch(r"(\d+)(?:\[([-\d,:]+)\])?(@\w+)?", job):
            number = self.site.forwarded.get(found[1] + found[3]) if found[3] else int(found[1])
            spans = re.findall(r"(\d+)(?:-(\d+)(?::(\d+))?)?", found[2] or "")
            indices = {at for low, high, step in spans for at in range(int(low), int(high or low) + 1, int(step or 1))}
            return [each for each in self.elements if each.job.id == number and (not spans or each.index in indices)]
        named = [element.job.id for element in self.elements if element.job.request.name == job.strip("\"'")]
        return self.find(str(named[-1])) if named else []

    def remembered(self, job=None):
        """As find, or all elements, without those that the site has forgotten."""
        elements = self.find(job) if job else self.elements
        if self.site.forget_finished:
            live = {element.job.id for element in elements if not element.ended}
            return [element for element in elements if element.job.id in live]
        return list(elements)

    def taken(self):
        running = (element for element in self.elements if element.state == "RUN")
        return self._held + [share for element in running for share in element.shares.values()]

    def hold_gpus(self, host, count):
        with self.lock:
            busy = {gpu for share in self.taken() if share.host == host for gpu in share.gpus}
            free = [gpu for gpu in self.site.hosts[host].gpu_list if gpu not in busy]
            assert count <= len(free), f"{host} has only {len(free)} free GPUs"
            self._held.append(Share(host, gpus=free[:count]))

    def submit(self, request, script, environment, folder):
        condition = request.options.get("-w")
        dependency = (
            None if condition is None else parse_dependency(condition, self.remembered, len(request.indices or [0]))
        )
        self._last_id += 1
        job = Job(self._last_id, request, script, environment, folder, self._folder / "spool", dependency)
        elements = [Element(job, index, "PEND") for index in request.indices or [0]]
        for element in elements:
            if "-H" in request.options:
                element.state, element.pend_reason = "PSUSP", "Job was suspended by the user while pending;"
        self.elements += elements
        self.dispatch()
        return elements

    def start_task(self, element, host, argv, environment, folder, streams):
        self._network = self._network or Network(self._folder, self._visible)
        task = Task(self._network, host, argv, self.variables | environment, folder, streams)
        element.tasks.append(task)
        return task

    def kill(self, element, reason):
        element.exit_reason = reason
        if element.state != "RUN":
            self._end(element, "EXIT")
            return
        for step, number in enumerate((signal.SIGINT, signal.SIGTERM, signal.SIGKILL)):
            element.alarms.append((time.monotonic() + step * self.site.kill_interval, number, reason))

    def make_pending(self, element):
        element.state, element.status, element.exit_reason = "PEND", None, ""
        self._changed = True

    def tick(self):
        with self.lock:
            for element in self.elements:
                if element.state == "RUN":
                    self._watch(element)
            if self._changed:
                self.dispatch()

    def close(self):
        with self.lock:
            self._closed = True
            for element in self.elements:
                for task in element.tasks:
                    task.close()
                if not element.ended:
                    self._end(element, "EXIT")

    def dispatch(self):
        self._changed = False
        running = Counter(element.job.id for element in self.elements if element.state == "RUN")
        stuck = {}  # why each job waits: the rest of an array need not be tried
        for element in self.elements:
            if element.state == "PEND" and not self._closed:
                job = element.job
                element.pend_reason = stuck[job.id] = stuck.get(job.id) or self._try_start(element, running[job.id])
                running[job.id] += element.state == "RUN"

    def _try_start(self, element, running_siblings):
        """Return the reason to go on waiting, if any."""
        request = element.job.request
        verdict = (
            element.job.dependency(list(request.indices or [0]).index(element.index)) if element.job.dependency else MET
        )
        if verdict == NEVER and "-ti" in request.options:
            self.kill(element, _ORPHANED)
            return ""
        if verdict == NEVER:
            return "Dependency condition invalid or never satisfied;"
        if verdict != MET:
            return "Job dependency condition not satisfied;"
        if request.at_once and running_siblings >= request.at_once:
            return "The job array has reached its running element limit;"
        if not (shares := place(request, self.site, self.taken())):
            return "Not enough hosts to meet the job's resource requirements;"
        element.shares = shares
        minors = self.site.gpu_minors
        element.gpu_minors = {host: [minors.get(gpu, gpu) for gpu in share.gpus] for host, share in shares.items()}
        self._start(element)
        return ""

    def _start(self, element):
        job, options, host = element.job, element.job.request.options, next(iter(element.shares))
        folder = os.path.normpath(os.path.join(job.folder, element.expand(options.get("-cwd", ""))))
        if re.search("%[JI]", options.get("-cwd", "")):
            os.makedirs(folder, exist_ok=True)
        if "-outdir" in options:
            os.makedirs(os.path.join(job.folder, element.expand(options["-outdir"])), exist_ok=True)
        element.folder = folder if os.path.isdir(folder) else "/tmp"
        script = element.spool("shell")
        script.write_bytes(job.script.encode(errors="surrogateescape"))
        script.chmod(0o700)
        argv, environment = [*interpreter(job.script), script], job_variables(element, self.site)
        direct = self.site.stdout_direct
        with element.open_log("out", direct) as output, element.open_log("err", direct) as error:
            streams = subprocess.DEVNULL, output, error if job.request.error else output
            element.tasks = []
            self.start_task(element, host, argv, environment, element.folder, streams)
        element.state, element.started, element.alarms = "RUN", time.time(), self._limit_alarms(job.request)
        element.record(f"Dispatched to <{'> <'.join(element.shares)}>")
        element.record(f"Running with execution home </>, Execution CWD <{element.folder}>")

    def _limit_alarms(self, request):
        if not request.minutes:
            return []
        minute = self.site.minute
        limit = time.monotonic() + request.minutes * minute
        alarms = [(limit, signal.SIGUSR2, _OVERRAN), (limit + 10 * minute, signal.SIGKILL, _OVERRAN)]
        if request.warning:
            alarms.insert(0, (limit - request.warning[1] * minute, request.warning[0], ""))
        return alarms

    def _watch(self, element):
        if element.tasks[0].status is not None:
            self._finish(element)
            return
        for alarm in [alarm for alarm in element.alarms if alarm[0] <= time.monotonic()]:
            element.alarms.remove(alarm)
            element.exit_reason = element.exit_reason or alarm[2]
            signal_all(element.tasks, alarm[1])

    def _finish(self, element):
        for task in element.tasks:
            task.close()
        element.status = element.tasks[0].status
        element.spool("shell").unlink(missing_ok=True)
        most = self.site.max_requeues
        may_requeue = element.exit_reason not in (KILLED, KILLED_IN_BULK) and (most is None or element.requeues < most)
        by_status = may_requeue and element.status in element.job.request.requeue_on
        if not by_status:  # -Q does not save the output of the run that failed
            element.deliver_logs()
        if by_status or element.exit_reason == REQUEUED:
            element.requeues += 1
            element.record("Pending: Job has been requeued")
            self.make_pending(element)
        else:
            # A job that traps the signal and exits with 0 counts as a success.
            self._end(element, "EXIT" if element.status else "DONE")

    def _end(self, element, state):
        if state == "DONE":
            element.exit_reason = ""
            element.record("Done successfully. The CPU time used is 0.1 seconds")
        else:
            code = f" with exit code {element.status}. The CPU time used is 0.1 seconds" if element.status else ""
            element.record(f"Exited{code}")
            element.record("Completed <exit>" + (element.exit_reason and f"; {element.exit_reason}"))
        element.state, element.finished, element.pend_reason = state, time.time(), ""
        self._changed = True
