"""Routes jobs, starts them when they may and fit, and records how they end."""

import re
import threading
import time

from tests.labs.stand_in.hosts import Network, write_hosts_file

from .dependencies import MET, NEVER, is_met_in_history, verdict
from .jobs import COULD_NOT_START, DELETED, FAILED, FINISHED, OVER_WALLTIME, Job
from .placement import NoRoom, Share, exec_vnode, free_gpus, place, why_not
from .resources import Chunk
from .runs import DELETE, RERUN, WALLTIME, Run
from .site import SERVER, USER, Site

JOB_ID = re.compile(r"(\d+)(\[\d*\])?(?:\.([\w.-]+))?(?:@[\w.-]+)?")


def full_id(text):
    number, subscript, server = JOB_ID.fullmatch(text).groups()
    return f"{number}{subscript or ''}.{server or SERVER}"


class Scheduler:
    """Callers hold .lock."""

    def __init__(self, folder, visible, home):
        self.site = Site()
        self.lock = threading.RLock()
        self.jobs = {}  # by id, with each array's elements, and those that a site without history has forgotten
        self.running = []
        self._folder, self._visible, self._home = folder, visible, home
        self._network = None
        self._held = []
        self._last_number = 200
        self._changed = False
        self._wake_at = set()
        self._closed = False

    def configure(self, site):
        with self.lock:
            self.site = site
            write_hosts_file(self._folder, [*(f"{site.full_name(host)} {host}" for host in site.hosts), SERVER])
            self._changed = True

    def remembered(self):
        return {name: job for name, job in self.jobs.items() if self.site.history or job.state != "F"}

    def taken(self):
        return self._held + [share for job in self.running for share in job.run.shares]

    def hold_gpus(self, host, count):
        with self.lock:
            free = free_gpus(host, self.site, self.taken())
            assert count <= len(free), f"{host} has only {len(free)} free GPUs"
            self._held.append(Share(host, Chunk({"ncpus": "0", "ngpus": str(count)}), free[:count]))

    def submit(self, request, is_held):
        self._last_number += 1
        job = Job(self._last_number, request, holds={"u"} if is_held else set())
        job.elements = [Job(job.number, request, index, job) for index in request.indices or ()]
        self.jobs |= {each.id: each for each in (job, *job.elements)}
        if request.not_before:
            self._wake_at.add(request.not_before)
        self.depend(job, request.dependencies)
        self.dispatch()
        return job

    def depend(self, job, pairs):
        known = self.remembered() if pairs else {}
        job.awaited = [pair for pair in pairs if not (pair[1] in known and is_met_in_history(pair[0], known[pair[1]]))]
        if not all(parent in known and known[parent].state != "F" for _, parent in job.awaited):
            self._orphan(job)
            return
        job.linked += job.awaited
        for kind, parent in job.awaited:
            known[parent].dependents.append((kind, job.id))

    def delete(self, job):
        for each in job.elements or [job]:
            if each.is_running:
                each.run.stop(DELETE)
            elif not each.outcome:
                self._end(each, DELETED, "terminated")

    def tick(self):
        with self.lock:
            for job in list(self.running):
                if job.run.watch():
                    self._finish(job)
            due = {moment for moment in self._wake_at if moment <= time.time()}
            self._wake_at -= due
            if self._changed or due:
                self.dispatch()

    def close(self):
        with self.lock:
            self._closed = True
            for job in self.running:
                job.run.close()

    def dispatch(self):
        self._changed = False
        for job in [job for job in self.jobs.values() if not (job.array or job.outcome or self._closed)]:
            self._check_dependencies(job)
            if job.state in "QB" and self._route(job):
                for each in job.elements or [job]:
                    if each.state == "Q" and not self._try_start(each):
                        break

    def _check_dependencies(self, job):
        verdicts = {pair: verdict(pair[0], self.jobs.get(pair[1])) for pair in job.linked}
        if job.awaited and NEVER in verdicts.values():
            self._orphan(job)
        else:
            job.awaited = [pair for pair in job.awaited if verdicts[pair] != MET]

    def _orphan(self, job):
        for each in (job, *job.elements):
            each.is_orphan, each.outcome, each.ended = True, FINISHED, time.time()
        self._changed = True

    def _route(self, job):
        """Say whether the job is in a queue that runs jobs. One that no destination takes vanishes."""
        while destinations := self.site.queues[job.request.queue].route_to:
            if not any(job.request.enter(name, self.site) for name in destinations):
                for each in (job, *job.elements):
                    del self.jobs[each.id]
                return False
        return True

    def _try_start(self, job):
        request, taken = job.request, self.taken()
        at_once = request.attributes.get("max_run_subjobs")
        if at_once and sum(other.array is job.array for other in self.running) >= int(at_once):
            return False
        try:
            in_queue = sum(other.request.queue == request.queue for other in self.running)
            if in_queue == self.site.queues[request.queue].max_run:
                raise NoRoom(f"User has reached queue {request.queue} running job limit.")
            shares = place(request, self.site, taken)
        except NoRoom as reason:
            if not (job.array and job.array.started):
                (job.array or job).comment = why_not(request, self.site, reason)
            return False
        self._start(job, shares, taken)
        return True

    def _start(self, job, shares, taken):
        self._network = self._network or Network(self._folder, self._visible, ("/tmp", "/var/tmp", "/var/spool"))
        job.started, job.exit_status, self._changed = time.time(), None, True
        moment = time.strftime("%a %b %d at %H:%M")
        if job.array and not job.array.started:
            job.array.started, job.array.comment = job.started, f"Job Array Began at {moment}"
        try:
            run = Run(job, shares, taken, self.site, self._network, self._home, self._folder / "spool")
        except OSError:
            job.run_count, job.exit_status = job.run_count + 21, COULD_NOT_START
            for each in filter(None, (job, job.array)):
                each.holds.add("s")
                each.comment = "job held, too many failed attempts to run"
            return
        run.begin()
        job.run, job.run_count, job.comment = run, job.run_count + 1, f"Job run at {moment} on {exec_vnode(shares)}"
        self.running.append(job)

    def _finish(self, job):
        status, reason = job.run.close(), job.run.stopped_for
        self.running.remove(job)
        self._changed = True
        if reason == RERUN:
            return
        job.run.is_delivered = job.run.logs.deliver()
        job.exit_status = OVER_WALLTIME if reason == WALLTIME else status
        if reason == DELETE:
            self._end(job, DELETED, f"terminated by {USER}@{SERVER}")
        elif reason == WALLTIME:
            self._end(job, FAILED, "exceeded resource walltime")
        else:
            self._end(job, *((FAILED, "failed") if status else (FINISHED, "finished")))

    def _end(self, job, outcome, words):
        job.outcome, job.ended, self._changed = outcome, time.time(), True
        job.comment = job.comment and f"{job.comment} and {words}"
        if not (array := job.array):
            return
        if job.exit_status is not None:
            array.exit_status = int(job.exit_status != 0)  # whatever the earlier elements did
        if all(element.outcome for element in reversed(array.elements)):
            outcomes = {element.outcome for element in array.elements}
            worst = next(each for each in (DELETED, FAILED, FINISHED) if each in outcomes)
            self._end(array, worst, {DELETED: "terminated", FAILED: "failed", FINISHED: "finished"}[worst])
