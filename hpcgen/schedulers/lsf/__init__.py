"""IBM Spectrum LSF."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from hpcgen.errors import BadValue
from hpcgen.spec import fields
from hpcgen.spec.descriptor import Descriptor, HeaderRules
from hpcgen.spec.fields import Flag, Parsed, choice

MemoryScope = Literal["slot", "host", "job"]
GpuScope = Literal["host", "slot"]
MemoryUnit = Literal["KB", "MB", "GB", "TB"]
GpuSyntax = Literal["legacy", "basic", "extended"]
Allocation = Literal["slots", "nodes"]


def _version(value: Any) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,4}(\.[0-9]{1,4}){0,3}", fields.text(value).strip()):
        raise BadValue(f"`{value}` is not an LSF version", "Write what `lsid` prints, like `10.1.0.14`.")
    return (*map(int, value.split(".")), 0, 0, 0)[:4]


class LsfSettings(HeaderRules):
    version: Annotated[tuple[int, ...], Parsed(_version, {"type": ["string", "number"]})] = Field(
        (10, 1, 0, 14), description="The version that lsid prints."
    )
    gpu_syntax: Annotated[GpuSyntax | None, choice(GpuSyntax)] = Field(
        None, description="LSB_GPU_NEW_SYNTAX: legacy (unset), basic (Y) or extended (extend). Default: by version."
    )
    gpu_scope: Annotated[GpuScope | None, choice(GpuScope)] = Field(
        None, description="What a bare GPU count is for. Default: write /host where the version allows."
    )
    memory_scope: Annotated[MemoryScope | None, choice(MemoryScope)] = Field(
        None, description="What rusage[mem] is for. Default: write /host where the version allows."
    )
    limit_scope: Annotated[MemoryScope | None, choice(MemoryScope)] = Field(
        None, description="What -M is for. Default: write no limit."
    )
    memory_unit: Annotated[MemoryUnit | None, choice(MemoryUnit)] = Field(None, description="LSF_UNIT_FOR_LIMITS.")
    memory_suffix: Flag = Field(True, description="Write a unit after amounts. If false, they are in memory_unit.")
    select_memory: Flag = Field(False, description="Repeat the amount in select[mem>=].")
    allocation: Annotated[Allocation, choice(Allocation)] = Field(
        "slots", description="slots (-n), or nodes (-nnodes, with jsrun)."
    )
    mpi_hosts: Flag = Field(True, description="Give mpirun the hosts. If false, its own LSF support finds them.")

    def fault(self) -> tuple[str, str, str] | None:
        if self.memory_suffix or self.memory_unit:
            return None
        return "memory_suffix", "amounts without a suffix need a unit", "Set `lsf.memory_unit`."


class LsfDescriptor(Descriptor):
    name = "lsf"
    title = "LSF"
    prefix = "#BSUB"
    submitter = "bsub"
    submit_hint = "bsub < FILE"
    witness = "lsid"  # Slurm ships a bsub of its own for people who come from LSF
    is_fallback = True
    starts_mps = True
    first_index = 1
    launchers = frozenset({"blaunch", "jsrun"})
    variables = re.compile(r"LS[BF]_\w+|LS_SUBCWD")
    portable_variables = {
        "LSB_JOBID": "HPCGEN_JOB_ID",
        "LSB_JOBNAME": "HPCGEN_JOB_NAME",
        "LS_SUBCWD": "HPCGEN_SUBMIT_DIR",
        "LSB_JOBINDEX": "HPCGEN_INDEX",
    }
    settings = LsfSettings
    gpu_model_keys = {"gmodel": "the gmodel value", "select": "a select[] condition"}
    terms = {
        "gpu.mode": "mode",
        "gpu.dedicated": "j_exclusive",
        "gpu.per_socket": "gtile",
        "gpu.nvlink": "glink",
        "gpu.model": "gmodel",
        "gpu.memory": "gmem",
        "gpu.mig": "mig",
    }
    gpu_hint = "`lsf.gpu_syntax` and `lsf.gpu_scope`"
    near_hints = ("`defaults.bind: scheduler`",)

    def names_model(self, asked: str, real: str) -> bool:
        # gmodel may leave out the brand and the memory, or add the memory after a dash.
        return asked.partition("-")[0] in real


DESCRIPTOR = LsfDescriptor()
