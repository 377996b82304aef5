"""PBS Professional and OpenPBS."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field

from hpcgen.errors import BadValue
from hpcgen.spec import fields
from hpcgen.spec.descriptor import Descriptor, HeaderRules
from hpcgen.spec.fields import Flag, Line, Parsed, choice

AccountOption = Literal["A", "P"]
RequestForm = Literal["chunks", "totals"]

COUNTS = ("ncpus", "mpiprocs", "ompthreads", "ngpus", "mem")
RESOURCE = re.compile(r"[A-Za-z][\w-]*=[\w./@-]+", re.ASCII)


def _resource(value: Any) -> str:
    if (text := fields.line(value)) not in COUNTS and not RESOURCE.fullmatch(text):
        raise BadValue(f"`{text}` is not one of {', '.join(COUNTS)}", "Give any other a value, like `system=polaris`.")
    return text


class PbsSettings(HeaderRules):
    account_option: Annotated[AccountOption, choice(AccountOption)] = Field(
        "A", description="The option that takes the account: A or P."
    )
    request: Annotated[RequestForm, choice(RequestForm)] = Field(
        "chunks", description="chunks (select), or totals for the whole job."
    )
    resources: Annotated[tuple[str, ...], Parsed(fields.several(_resource, fields.split_commas), fields.STRINGS)] = (
        Field(COUNTS, description="Which of the job's counts are asked for, and any NAME=VALUE for every chunk.")
    )
    qos_resource: Line = Field(None, description="The job-wide resource that takes the qos.")
    arrays: Flag = Field(True, description="Whether the site takes array jobs.")
    default_memory: Flag = Field(False, description="The site gives enough memory to a job that asks for none.")

    @property
    def fills_nodes(self) -> bool:
        return self.request == "totals"

    @property
    def needs_memory(self) -> bool:
        return "mem" in self.resources and not self.default_memory


class PbsDescriptor(Descriptor):
    name = "pbs"
    title = "PBS"
    prefix = "#PBS"
    submitter = "qsub"
    submit_hint = "qsub FILE"
    witness = "pbs_tmrsh"  # Slurm, Torque and Grid Engine all have a qsub
    limits_array_size = True
    launchers = frozenset({"pals"})
    remote_shells = frozenset({"pbsdsh", "pbs_tmrsh"})
    variables = re.compile(r"PBS_\w+")
    portable_variables = {
        "PBS_JOBID": "HPCGEN_JOB_ID",
        "PBS_JOBNAME": "HPCGEN_JOB_NAME",
        "PBS_O_WORKDIR": "HPCGEN_SUBMIT_DIR",
        "PBS_ARRAY_INDEX": "HPCGEN_INDEX",
    }
    id_form = r"[0-9]{1,12}(?:\[\])?(?:\.[A-Za-z][A-Za-z0-9.-]{0,253})?"
    id_example = "1234.server"
    alias_form = r"[0-9]{1,12}\[[0-9]{1,9}\]\.[A-Za-z][A-Za-z0-9.-]{0,253}"
    settings = PbsSettings
    gpu_model_keys = {"chunk": "a resource of the chunk, as NAME=VALUE"}
    gpu_hint = "`pbs.resources`"

    def names_model(self, asked: str, real: str) -> bool:
        return real in (asked, f"gpu_type={asked}")

    def in_file_names(self, job: str) -> str:
        return re.split(r"[.\[]", job)[0]


DESCRIPTOR = PbsDescriptor()
