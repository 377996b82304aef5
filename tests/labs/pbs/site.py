"""What an administrator decides."""

import hashlib
import uuid
from dataclasses import dataclass, field

SERVER = "head"
USER = "alice"
VERSION = "23.06.06"


class Refusal(Exception):
    """A command fails with this status, and prints the message after its own name."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Host:
    ncpus: int = 32
    ngpus: int | None = 4  # if None on every host, the site has no such resource
    mem: str = "256gb"
    resources: dict[str, str] = field(default_factory=lambda: {"gpu_type": "a100"})  # which a chunk may then name


@dataclass(frozen=True)
class Queue:
    """Limits are by resource, as in {"walltime": "24:00:00", "nodect": 2}."""

    max: dict = field(default_factory=dict)
    min: dict = field(default_factory=dict)
    default: dict = field(default_factory=dict)
    route_to: tuple[str, ...] = ()
    from_route_only: bool = False
    enabled: bool = True
    max_run: int | None = None  # for each user


def _recorded_queues():
    return {
        "workq": Queue(),
        "gpu": Queue(max={"nodect": 2, "walltime": "24:00:00"}, min={"ngpus": 1}, default={"walltime": "01:00:00"}),
        "small": Queue(max={"ngpus": 0, "walltime": "01:00:00"}, from_route_only=True),
        "closed": Queue(enabled=False),
        "main": Queue(route_to=("small", "gpu")),
    }


@dataclass(frozen=True)
class Site:
    hosts: dict[str, Host] = field(default_factory=lambda: {"n1": Host(), "n2": Host()})
    queues: dict[str, Queue] = field(default_factory=_recorded_queues)  # the first is the default
    # The site's own resources, each with its type: "string", "long", "size" or "boolean".
    job_resources: dict[str, str] = field(default_factory=dict)
    chunk_resources: dict[str, str] = field(default_factory=dict)
    hook: str | None = "uuids"  # how the cgroups hook names GPUs: "uuids", "numbers" as in 19.1, or None for no hook
    history: bool = True
    pals: bool = False  # puts its mpiexec on PATH
    pals_pmi: bool = False  # whether that also sets PMI_RANK, PMI_LOCAL_RANK and PMI_SIZE
    domain: str = "lab.example"  # of the names in a node file; may be empty
    max_array_size: int = 10000
    kill_delay: float = 2  # real seconds from TERM to KILL
    second: float = 1  # real seconds in one of walltime

    def __post_init__(self):
        if self.hook not in ("uuids", "numbers", None):
            raise ValueError(f"hook is 'uuids', 'numbers' or None, not {self.hook!r}")

    @property
    def default_queue(self):
        return next(iter(self.queues))

    def full_name(self, host):
        return f"{host}.{self.domain}" if self.domain else host

    def gpus(self, host):
        digests = (hashlib.md5(f"{host}:{number}".encode()) for number in range(self.hosts[host].ngpus or 0))
        return [f"GPU-{uuid.UUID(digest.hexdigest())}" for digest in digests]
