"""Slurm."""

import re
from typing import Annotated, Literal

from pydantic import Field

from hpcgen.spec.descriptor import Descriptor, HeaderRules
from hpcgen.spec.fields import AS_COUNT, Line, choice

GpuRequest = Literal["gres", "gpus-per-node", "gpus", "step"]


class SlurmSettings(HeaderRules):
    gpu_request: Annotated[GpuRequest, choice(GpuRequest)] = Field(
        "gres", description="How GPUs are asked for. step: on srun, not in the header."
    )
    mpi_plugin: Line = Field(None, description="srun's --mpi value. Default: the one that suits the job's MPI.")
    max_steps: Annotated[int, AS_COUNT] = Field(40_000, description="MaxStepCount: how many steps a job may start.")


class SlurmDescriptor(Descriptor):
    name = "slurm"
    title = "Slurm"
    prefix = "#SBATCH"
    submitter = "sbatch"
    submit_hint = "sbatch FILE"
    launchers = frozenset({"srun"})
    variables = re.compile(r"SLURMD?_\w+")
    portable_variables = {
        "SLURM_JOB_ID": "HPCGEN_JOB_ID",
        "SLURM_JOBID": "HPCGEN_JOB_ID",
        "SLURM_ARRAY_JOB_ID": "HPCGEN_JOB_ID",
        "SLURM_JOB_NAME": "HPCGEN_JOB_NAME",
        "SLURM_SUBMIT_DIR": "HPCGEN_SUBMIT_DIR",
        "SLURM_ARRAY_TASK_ID": "HPCGEN_INDEX",
        "SLURM_NNODES": "HPCGEN_NODES",
        "SLURM_JOB_NUM_NODES": "HPCGEN_NODES",
        "SLURM_CPUS_PER_TASK": "HPCGEN_CPUS_PER_TASK",
        "SLURM_PROCID": "HPCGEN_RANK",
        "SLURM_LOCALID": "HPCGEN_LOCAL_RANK",
        "SLURM_RESTART_COUNT": "HPCGEN_RESTART",
    }
    # A part of a heterogeneous job, and a SLUID.
    alias_form = r"[1-9][0-9]{0,11}\+[0-9]{1,3}|s[0-9A-Z]{13}"
    settings = SlurmSettings
    gpu_model_keys = {"gres": "the GRES type", "constraint": "a node feature"}
    terms = {"queue": "partition", "qos": "qos"}
    cluster_hint = ", with `--clusters={}`"
    gpu_hint = "`slurm.gpu_request`"
    near_hints = ("`slurm.directives: [--gres-flags=enforce-binding]`",)
    mpi_hint = ("mpi_plugin", "Open MPI needs pmix; MPICH and Intel MPI, pmi2.")


DESCRIPTOR = SlurmDescriptor()
