"""What an administrator decides."""

from dataclasses import dataclass, field

MB_PER_UNIT = {"KB": 1 / 1024, "MB": 1, "GB": 1024, "TB": 1024**2}
LAUNCH_NODE = "batch1"


class Refusal(Exception):
    """A command fails with this message and status 255."""


@dataclass(frozen=True)
class Host:
    gpus: str = "0,1,2,3"  # numbers, UUIDs or MIG names, in the order they are handed out
    slots: int = 32
    memory_mb: int = 256 * 1024
    gpu_model: str = "NVIDIAA100_SXM4_80GB"  # or one for each GPU, joined by commas
    gpu_variable: str = "list"  # or what a job finds in its place: "empty", "NoDevFiles", "unset"

    @property
    def gpu_list(self):
        return self.gpus.split(",") if self.gpus else []

    def model_of(self, gpu):
        models = self.gpu_model.split(",")
        return models[sorted(self.gpu_list).index(gpu) % len(models)]

    def socket_of(self, gpu):
        return 2 * sorted(self.gpu_list).index(gpu) // len(self.gpu_list)


@dataclass(frozen=True)
class Queue:
    max_minutes: int | None = None
    max_tasks: int | None = None
    hosts: tuple[str, ...] = ()  # or groups; empty: all
    exclusive: bool = True  # permits -x
    min_tasks: int = 1


@dataclass(frozen=True)
class Site:
    version: str = "10.1.0.14"
    gpu_syntax: str | None = None  # LSB_GPU_NEW_SYNTAX: "N", "Y" or "extend"; by default the newest the version has
    hosts: dict[str, Host] = field(default_factory=lambda: {"n1": Host("3,1,0,2"), "n2": Host("2,0,3,1")})
    # The first queue is the default.
    queues: dict[str, Queue] = field(default_factory=lambda: dict.fromkeys(("normal", "gpu", "cpu"), Queue()))
    groups: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of hosts, all with CONDENSE=Y
    csm: bool = False  # jobs ask for whole hosts with -nnodes, and their script runs on a launch node

    memory_unit: str = "KB"  # LSF_UNIT_FOR_LIMITS
    memory_scope: str = "host"  # what rusage[mem=] counts per: "slot", "host" or "job"
    limit_scope: str = "process"  # what -M counts per: "process", "slot", "host" or "job"
    gpu_scope: str | None = None  # what a bare GPU count is per: "slot" or "host"; by default as memory is
    max_array_index: int = 1000
    max_requeues: int | None = None

    renumber_gpus: bool = False  # cgroups number a job's GPUs from 0
    mps_keeps_gpu_variable: bool = False  # the other reading of IBM's notes: only `nocvd` removes it
    # "host": the caller's variables, with the host's own GPUs. "forward": the caller's, unchanged.
    # "clean": as under ssh, next to none and the home folder.
    blaunch_env: str = "host"
    blaunch_orphans: bool = False  # as some report, tasks run on when their blaunch is killed
    login_path: str = "/usr/bin:/bin"  # PATH where the submitter's is not passed on

    parse_script: bool = False  # LSB_BSUB_PARSE_SCRIPT: `bsub FILE` reads directives
    stdout_direct: bool = False  # LSB_STDOUT_DIRECT: logs grow while the job runs
    banner: str = ""  # printed first by bsub and the query commands
    forget_finished: bool = False  # only bhist knows a job that has ended
    event_log_switches: int = 0  # since those jobs ended; bhist reads older logs only with -n
    display_year: bool = False  # LSB_DISPLAY_YEAR
    down: bool = False  # bjobs gets no answer
    late_bpeek_heading: bool = False  # as from volclava's bpeek into a pipe
    forwarded: dict[str, int] = field(default_factory=dict)  # the local id of a job like "12@west"
    gpu_minors: dict[str, str] = field(default_factory=dict)  # where a GPU's device file has another number
    minute: float = 60  # real seconds in one minute of -W and -wt
    kill_interval: float = 2  # real seconds between INT, TERM and KILL

    def __post_init__(self):
        assert self.gpu_syntax in (None, "N", "Y", "extend")
        assert self.memory_unit in MB_PER_UNIT
        assert self.memory_scope in ("slot", "host", "job")
        assert self.limit_scope in ("process", "slot", "host", "job")
        assert self.gpu_scope in (None, "slot", "host")
        assert self.blaunch_env in ("host", "forward", "clean")
        assert all(host.gpu_variable in ("list", "empty", "NoDevFiles", "unset") for host in self.hosts.values())

    def is_at_least(self, *version):
        return (*map(int, self.version.split(".")), 0, 0, 0) >= version

    def has_fix_pack(self, number):
        return self.is_at_least(10, 1, 0, number)

    @property
    def syntax(self):
        return self.gpu_syntax or ("extend" if self.has_fix_pack(6) else "Y" if self.has_fix_pack(3) else "N")

    @property
    def gpus_per_slot(self):
        return (self.gpu_scope or self.memory_scope) == "slot"

    @property
    def default_queue(self):
        return next(iter(self.queues))

    def lsf_conf(self):
        settings = {
            "LSF_VERSION": ".".join(self.version.split(".")[:2]),
            "LSF_UNIT_FOR_LIMITS": self.memory_unit != "KB" and self.memory_unit,
            "LSB_GPU_NEW_SYNTAX": self.syntax != "N" and self.syntax,
            "LSB_JOB_MEMLIMIT": self.limit_scope in ("host", "job") and "y",
            "LSB_RESOURCE_ENFORCE": self._enforced() and f'"{self._enforced()}"',
            "LSB_BSUB_PARSE_SCRIPT": self.parse_script and "Y",
            "LSB_STDOUT_DIRECT": self.stdout_direct and "Y",
        }
        return "# Cluster-wide settings\n" + "".join(f"{name}={value}\n" for name, value in settings.items() if value)

    def _enforced(self):
        return " ".join(["memory"] * (self.limit_scope == "slot") + ["gpu"] * self.renumber_gpus)
