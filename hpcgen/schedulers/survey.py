"""What the probes do alike: grouping hosts into node types, finding the MPI, and writing the profile."""

import itertools
import math
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.gpu_names import is_amd, short_names
from hpcgen.shell import quoting
from hpcgen.spec.writing import entry, heading
from hpcgen.units import format_size

# Intel's and IBM's also name the MPI that they descend from, so they come first.
_MPI_BANNERS = {"Intel": "intelmpi", "Spectrum MPI": "openmpi", "Open MPI": "openmpi", "HYDRA": "mpich"}


class Host(NamedTuple):
    """None stands for what the scheduler does not say."""

    cpus: int | None
    memory: int | None
    gpus: int | None
    gpu_models: tuple[str, ...] = ()
    """The scheduler's name for each GPU that has one, in order."""
    threads_per_core: int = 1


class Draft:
    """A profile's lines, in order."""

    def __init__(self, scheduler: str, cluster: str) -> None:
        self.lines = [
            "# Drafted by `hpcgen profile probe`. Settle each line marked UNKNOWN, then run `hpcgen selftest`."
        ]
        self.add("description", cluster)
        self.add("status", "probed; not tested")
        self.add("extends", scheduler)

    def add(self, key: str, value: Any, depth: int = 0, why: str = "") -> None:
        if value is not None:
            self.lines += entry(key, value, depth, why)

    def section(self, key: str, values: Mapping[str, Any] | None = None) -> None:
        self.lines += ["", heading(key)]
        for name, value in (values or {}).items():
            self.entry(name, value)

    def entry(self, name: str, keys: Mapping[str, Any]) -> None:
        """A line of the last section."""
        self.add(name, {key: value for key, value in keys.items() if value is not None}, 1)

    def unknown(self, what: str, example: str = "", depth: int = 0) -> None:
        indent = "  " * depth
        self.lines.append(f"{indent}# UNKNOWN: {quoting.comment(what)}")
        self.lines += [f"{indent}# {example}"] if example else []

    def text(self) -> str:
        self.lines.append("")
        self.unknown("whether every job must name a project and a time.", "require: [account, walltime]")
        self.unknown("the modules that every job needs.", "defaults: {modules: [cuda]}")
        self.unknown("how many CPUs a job should get with each GPU. Without this, a rank gets one.", "cpus_per_gpu: 8")
        return "\n".join(self.lines) + "\n"


class NodeTypes:
    """Hosts that are alike, under a name for each kind."""

    def __init__(self, hosts: Mapping[str, Host]) -> None:
        alike: dict[Host, list[str]] = {}
        for name, host in hosts.items():
            # Hosts of one kind report slightly different memory.
            alike.setdefault(host._replace(memory=host.memory and round(2 * math.log2(host.memory))), []).append(name)
        self.models = short_names(model for host in alike for model in host.gpu_models)
        """The name that jobs give, for each of the scheduler's."""
        self.types: dict[str, dict[str, Any]] = {}
        self._type_of: dict[str, str] = {}
        for kind, names in alike.items():
            models = Counter(self.models[model] for model in kind.gpu_models)
            stem = f"{'-'.join(models) or 'gpu'}-x{kind.gpus}" if kind.gpus else f"cpu{kind.cpus or ''}"
            numbered = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))
            name = next(name for name in numbered if name not in self.types)
            self.types[name] = self._keys(kind._replace(memory=max(hosts[host].memory or 0 for host in names)), models)
            self._type_of |= dict.fromkeys(names, name)

    def of(self, hosts: Iterable[str]) -> str | list[str] | None:
        """The value of `node` for a queue with these hosts."""
        found = {self._type_of.get(host) for host in hosts}
        names = [name for name in self.types if name in found]
        return names[0] if len(names) == 1 else names or None

    def _keys(self, host: Host, models: Counter[str]) -> dict[str, Any]:
        is_uniform = [*models.values()] == [host.gpus]
        # Where other nodes have named GPUs, an empty list keeps jobs that name a model away from this one.
        lists_models = host.gpus and self.models and not is_uniform
        return {
            "cpus": host.cpus or None,
            "threads_per_core": host.threads_per_core if host.threads_per_core > 1 else None,
            "memory": format_size(host.memory) if host.memory else None,
            "gpus": host.gpus,
            "gpu_vendor": "amd" if any(map(is_amd, host.gpu_models)) else None,
            "gpu_model": next(iter(models)) if is_uniform else None,
            "gpus_by_model": dict(models) if lists_models else None,
        }


def optional(words: Sequence[str], hide: tuple[str, ...] = ()) -> str | None:
    """What a command prints, or None if it is missing or fails."""
    answer = ask(words, hide=hide) if shutil.which(words[0]) else None
    return answer.words if answer and answer.status == 0 else None


def find_mpi() -> str | None:
    """The launcher that suits the mpirun on PATH."""
    banner = optional(["mpirun", "--version"]) or ""
    return next((name for words, name in _MPI_BANNERS.items() if words in banner), None)
