"""What is known of a scheduler before any job is read."""

import re
from collections.abc import Mapping

from pydantic import Field

from hpcgen.spec.fields import Lines, Names, Section


class HeaderRules(Section):
    directives: Lines = Field((), description="Raw directives for every job.")
    omit: Names = Field((), description="Options to leave out of every header.")

    @property
    def fills_nodes(self) -> bool:
        """Whether a job of several nodes must take all of their CPUs."""
        return False

    @property
    def needs_memory(self) -> bool:
        """Whether a job that asks for no memory may get next to none."""
        return False

    def fault(self) -> tuple[str, str, str] | None:
        """The key, the message and the remedy, if the keys contradict each other."""
        return None


class Descriptor:
    """Each package in hpcgen/schedulers has one as `DESCRIPTOR`. Every command loads all, so they import little."""

    name: str
    """That of the package, of its section in jobs and profiles, and of its generic profile."""
    title: str
    prefix = ""
    """What starts a directive."""
    submitter = ""
    submit_hint: str
    witness = ""
    """A command that tells the real one from another scheduler's imitation of the submitter."""
    is_fallback = False
    """Whether jobs are written for it where no profile is named and no scheduler is found."""
    allocates = True
    """Whether it sets resources aside, and runs arrays."""
    starts_mps = False
    first_index = 0
    limits_array_size = False
    """Whether `max_array_index` limits the number of elements, to one more than it, and not their indices."""
    launchers: frozenset[str] = frozenset()
    """Those that come with it."""
    remote_shells: frozenset[str] = frozenset()
    """Its commands that start tasks on a job's hosts, but are no `launcher`."""
    variables = re.compile(r"(?!)")
    """Matches the variables that only this scheduler sets."""
    portable_variables: Mapping[str, str] = {}
    """Some of those, each with the variable that says the same everywhere."""
    id_form = r"[1-9][0-9]{0,11}"
    """Matches a whole job's id. It must leave alone an element's `_5` or `[5]` after it."""
    id_example = "1234"
    alias_form = "(?!)"
    """Matches its other names for a job or a part of one, which its commands take but a dependency does not."""
    settings: type[HeaderRules] = HeaderRules
    """Its section of a profile."""
    gpu_model_keys: Mapping[str, str] = {}
    """Its keys under a profile's `gpu_models`, each with what it holds."""
    terms: Mapping[str, str] = {}
    """Its own words for job keys that not every scheduler has, or calls so."""

    # For remedies.
    cluster_hint = ""
    """How a job is sent to the cluster `{}`, as the end of a sentence."""
    gpu_hint = "`gpus_per_node`"
    """The keys that decide how GPUs are asked for."""
    near_hints: tuple[str, ...] = ()
    """The settings that get a job the cores next to its GPUs."""
    mpi_hint: tuple[str, str] | None = None
    """The key of its section that fits its launchers to an MPI, and how to choose the value."""

    def names_model(self, asked: str, real: str) -> bool:
        """Whether a value under `gpu_models` asks for the model that the scheduler calls `real`."""
        return asked == real

    def in_file_names(self, job: str) -> str:
        """The part of a job's id that the names of its logs have."""
        return job
