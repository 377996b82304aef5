"""The PBS stand-in as a Cluster."""

import re
import shlex
import sys
from pathlib import Path

from tests.labs.clusters import LABS, Cluster, Refused, need, read_logs, slurm_lab
from tests.labs.pbs import StandIn
from tests.labs.pbs.jobs import FINISHED, OVER_WALLTIME
from tests.labs.pbs.logs import log_paths
from tests.labs.pbs.runs import RERUN
from tests.labs.pbs.site import USER
from tests.labs.stand_in.hosts import namespace_problem


class PbsCluster(Cluster):
    """A stand-in PBS of the test's own: see tests.labs.pbs. Ids are as qsub prints them: 205.head, 244[].head."""

    profile = "pbs"
    submitter = "qsub"
    own_launcher = "torch"

    def __init__(self, root):
        need(not namespace_problem(), f"the PBS stand-in needs Linux namespaces: {namespace_problem()}")
        self.home = root / "home"
        self.home.mkdir()
        visible = [LABS, sys.prefix, sys.base_prefix, slurm_lab().get("SLURM_LAB_SHARED", root)]
        self._pbs = StandIn(root / "pbs", self.home, visible)
        super().__init__(root, {"HOME": str(self.home), "USER": USER, "LOGNAME": USER}, self._pbs.bin)
        path = f"{self.bin}:{self._pbs.bin}:{Path(sys.executable).parent}:/usr/bin:/bin"
        (self.home / ".profile").write_text(f"export PATH={shlex.quote(path)}\n")
        self._teardown.enter_context(self._pbs)
        self._scheduler = self._pbs.scheduler

    def configure(self, **settings):
        """Change fields of tests.labs.pbs.Site."""
        self._pbs.configure(**settings)
        self.hosts = list(self._scheduler.site.hosts)

    def submit(self, script, *options):
        result = self.command(self.submitter, *options, input=script)
        if not result.stdout:
            raise Refused(result.stderr.strip())
        return result.stdout.strip()

    def request(self, job):
        """What PBS understood the job to ask for: a tests.labs.pbs.Request. Submit with -h to run nothing."""
        return self._scheduler.jobs[job].request

    def attributes(self, job):
        """What `qstat -xf` shows, as text, even without history. Variable_List is a dictionary."""
        with self._scheduler.lock:
            shown = self._scheduler.jobs[job].attributes()
        return {name: value if name == "Variable_List" else str(value) for name, value in shown.items()}

    def gpus(self, host):
        """The host's UUIDs, in the order they are handed out."""
        return self._scheduler.site.gpus(host)

    def pals_launches(self, job):
        """The options of each mpiexec that the job has run, as {"-n": "4", "--cpu-bind": "depth"}."""
        return self._scheduler.jobs[job].run.pals_launches

    def rerun(self, job):
        """An operator's qrerun of a running job."""
        with self._scheduler.lock:
            found = self._scheduler.jobs[job]
            if found.request.attributes["Rerunable"] == "False":
                raise Refused(f"qrerun: job is not rerunnable {job}")
            found.run.stop(RERUN)

    def alone(self):
        """No other test shares this cluster."""

    def hold_gpus(self, host, count):
        self._scheduler.hold_gpus(host, count)

    def cancel(self, job):
        self.command(self._pbs.bin / "qdel", job)

    def _elements(self, job):
        """The attributes of each element, or of the job itself, by id."""
        found = self._scheduler.jobs[job]
        return {each.id: self.attributes(each.id) for each in found.elements or [found]}

    def log(self, job):
        """PBS's own logs, then the .out and .err files below the submission folder that are named for the job."""
        elements = self._elements(job)
        paths = [path for name, shown in elements.items() for path in log_paths(name, shown, self.home).values()]
        folder = Path(next(iter(elements.values()))["Variable_List"]["PBS_O_WORKDIR"])
        number = re.match(r"\d+", job)[0]
        own = [path for path in folder.rglob("*") if re.search(rf"(?<!\d){number}(?!\d).*\.(out|err)$", path.name)]
        own.sort(key=lambda path: (len(str(path)), str(path.with_suffix("")), path.suffix == ".err"))
        return read_logs([*paths, *map(str, own)])

    def _has_ended(self, job):
        shown = self.attributes(job)
        if shown["job_state"] in "QH" and re.search("Can Never Run|too many failed", shown.get("comment", "")):
            raise TimeoutError(f"it would wait for ever: {shown['comment']}")
        return shown["job_state"] in "FX"

    def _outcomes(self, job):
        for shown in self._elements(job).values():
            status = int(shown["Exit_status"]) if "Exit_status" in shown else None
            state = "DONE" if (status, shown["substate"]) == (0, str(FINISHED)) else "EXIT"
            if status == OVER_WALLTIME:
                status = 143
            yield status - 128 if (status or 0) > 255 else status, state

    def _describe(self, job):
        rows = (
            f"{name} {shown['job_state']} {shown.get('comment', '')}\n" for name, shown in self._elements(job).items()
        )
        return "".join(rows) + self._spooled(job) + self.log(job)

    def _spooled(self, job):
        found = self._scheduler.jobs[job]
        return "".join(each.run.logs.spooled() for each in found.elements or [found] if each.is_running)
