"""Running on this machine, behind the same interface as a scheduler."""

import os
import sys
from typing import Any

from hpcgen.errors import BadValue, Report, counted
from hpcgen.model import Directive, Plan, Scheduler
from hpcgen.schedulers.local import LocalDescriptor
from hpcgen.schedulers.local.gpus import MachineGpus
from hpcgen.spec.job import MPI_LAUNCHERS, After, Job
from hpcgen.spec.schedulers import BATCH_SYSTEMS, sections
from hpcgen.spec.site import Site

_FOR_A_SCHEDULER = "queue account qos constraint reservation exclusive output error mail after snapshot"
_GPU_REQUESTS = ("mode", "dedicated", "per_socket", "nvlink", "model", "memory", "mig")


class Local(LocalDescriptor, Scheduler):
    def adapt(self, job: Job, site: Site, report: Report) -> Job:
        ignored = [key for key in _FOR_A_SCHEDULER.split() if key in job.model_fields_set]
        ignored += [f"gpu.{key}" for key in _GPU_REQUESTS if key in job.gpu.model_fields_set]
        ignored += ["memory"] if job.memory and job.container.runtime not in ("docker", "podman") else []
        if ignored:
            report.note("ignored-key", "", f"ignored, since there is no scheduler: {', '.join(ignored)}")
        update: dict[str, Any] = dict.fromkeys(("queue", "output", "error"))
        update |= {"snapshot": False, "after": After.model_construct()}
        if job.nodes > 1:
            report.note("approximated", "nodes", f"this machine runs one node's share of the {job.nodes}", kind="share")
            totals = {key: total for key in ("gpus", "tasks") if (total := getattr(job, key)) and not total % job.nodes}
            update |= {"nodes": 1} | {key: total // job.nodes for key, total in totals.items()}
        job = job.model_copy(update=update)
        job = job.model_copy(update=self._gpus(job, site, report))
        if (job.cpus_per_node or 0) > (cpus := os.cpu_count() or 1):
            message = f"this machine has only {counted(cpus, 'CPU')}"
            report.note("this-machine", "cpus_per_node", message, f"Add `local: {{cpus_per_node: {cpus}}}`.")
        names_ranks = job.tasks or job.tasks_per_node or job.gpus or job.gpus_per_node
        # The per-node launchers count the CPUs when they start. For the others, ranks follow from this key.
        if job.cpus_per_node and job.launcher in ("torch", "mpi", *MPI_LAUNCHERS) and not names_ranks:
            usable = len(os.sched_getaffinity(0)) if sys.platform == "linux" else cpus
            job = job.model_copy(update={"cpus_per_node": min(job.cpus_per_node, max(usable, job.cpus_per_task or 1))})
        return job

    def _gpus(self, job: Job, site: Site, report: Report) -> dict[str, Any]:
        """With no count in the job, it takes every GPU that it may. A filter is settled to a plain `include`."""
        machine = MachineGpus(site.node_for(site))
        wanted = job.gpus if job.gpus_per_node is None else job.gpus_per_node
        wanted = 0 if wanted is None and job.farm and job.farm.cpus else wanted
        if job.gpu.include or job.gpu.exclude:
            chosen = machine.filtered(job.gpu, report)
            if chosen and (wanted or 0) > len(chosen):
                message = f"the job asks for {counted(wanted or 0, 'GPU')}, but the filter leaves {len(chosen)}"
                report.error("conflict", "gpus_per_node", message, "Ask for fewer.")
            gpu = job.gpu.model_copy(update={"include": tuple(chosen), "exclude": ()})
            return {"gpu": gpu, "gpus_per_node": len(chosen) if wanted is None else wanted}
        return {"gpus_per_node": len(machine.offered())} if wanted is None else {}

    def directives(self, plan: Plan, report: Report) -> list[Directive]:
        return []

    def split(self, text: str) -> list[Directive]:
        raise BadValue("there is no scheduler to read a directive", f"Move it under {sections(BATCH_SYSTEMS)}.")


SCHEDULER = Local()
