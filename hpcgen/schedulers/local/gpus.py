"""Which of this machine's GPUs a local job uses."""

import functools
import itertools
import os
import subprocess
from collections.abc import Sequence

from hpcgen.errors import Report, counted, refusal
from hpcgen.spec.job import Gpu
from hpcgen.spec.site import GPU_VARIABLES, NodeType

PATIENCE = 45

_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,pci.bus_id", "--format=csv,noheader")
_AMD_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


def inherited_gpus(variable: str) -> list[str] | None:
    """The variable's entries, or None if it is unset. As for CUDA, the list ends at `-1`."""
    if variable not in os.environ:
        return None
    entries = (entry.strip() for entry in os.environ[variable].split(","))
    return list(itertools.takewhile(lambda entry: entry not in ("", "NoDevFiles") and entry[0] != "-", entries))


class MachineGpus:
    def __init__(self, node: NodeType | None) -> None:
        """`node` is what the profile says of this machine."""
        self.node = node
        vendor = node.gpu_vendor if node else "nvidia"
        self.by_profile = vendor != "nvidia"
        """Whether only the profile says how many GPUs there are."""
        names = _AMD_VARIABLES if vendor == "amd" else (GPU_VARIABLES[vendor],)
        self.variable = next((name for name in names if name in os.environ), None)
        self.setting = f"{self.variable}={os.environ[self.variable]}" if self.variable else ""

    @functools.cached_property
    def installed(self) -> dict[str, str]:
        """Each GPU's number and UUID. nvidia-smi is asked, not NVML, so that the script later sees the same list."""
        if self.by_profile:
            return {str(number): "" for number in range((self.node and self.node.gpus) or 0)}
        try:
            listing = subprocess.run(_QUERY, capture_output=True, text=True, timeout=PATIENCE, stdin=subprocess.DEVNULL)
        except OSError:
            return {}
        except subprocess.TimeoutExpired:  # to take that for no GPU would run the job on the CPU
            remedy = "Check the driver, or write `gpus_per_node: 0`."
            raise refusal(f"nvidia-smi gave no answer in {PATIENCE} seconds", remedy, code="this-machine") from None
        rows = (line.split(", ") for line in listing.stdout.splitlines())
        return {row[0]: row[1] for row in rows if len(row) == 3 and row[0].isdigit()}

    def offered(self) -> list[str]:
        """The variable's entries, or else every GPU."""
        return (inherited_gpus(self.variable) or []) if self.variable else list(self.installed)

    def filtered(self, gpu: Gpu, report: Report) -> list[str]:
        """The GPUs that `include` and `exclude` leave."""
        key = "gpu.include" if gpu.include else "gpu.exclude"
        if self.variable:
            report.note("inherited-variable", key, f"this wins over {self.setting}")
        for name, entries in (("gpu.include", gpu.include), ("gpu.exclude", gpu.exclude)):
            if fault := self._fault(entries):
                report.error("bad-value", name, fault, self._inventory())
        if gpu.include and not self.installed and not self.by_profile:
            report.note("this-machine", key, "nvidia-smi lists no GPU here, so these cannot be checked")
        excluded = set(map(self._number, gpu.exclude))
        candidates = gpu.include or self.installed or self.offered()
        chosen = [entry for entry in candidates if self._number(entry) not in excluded]
        if not chosen:
            report.error(
                "this-machine", key, "no GPU is left", "For a job without GPUs, write `gpus_per_node: 0` instead."
            )
        return chosen

    def check(self, wanted: int, key: str, report: Report) -> None:
        """Whether a job with no filter can have its GPUs."""
        offered = self.offered()
        if len(offered) < wanted and (self.variable or self.installed or not self.by_profile):
            source = f"{self.setting} names" if self.variable else "this machine has"
            message = f"the job asks for {counted(wanted, 'GPU')}, but {source} {len(offered) or 'none'}"
            report.error("this-machine", key, message, f"To take what is here, add `local: {{{key}: null}}`.")
        elif fault := self._fault(offered[:wanted]):
            report.error("inherited-variable", "", f"{self.setting}: {fault}", self._inventory())

    def _number(self, entry: str) -> str:
        """A UUID may be cut short."""
        matches = (number for number, uuid in self.installed.items() if entry[:4] == "GPU-" and uuid.startswith(entry))
        return next(matches, entry)

    def _fault(self, entries: Sequence[str]) -> str:
        numbers = [self._number(entry) for entry in entries]
        unchecked = ("MIG-", "GPU-") if self.by_profile else ("MIG-",)
        for number in numbers:
            if self.installed and number not in self.installed and not number.startswith(unchecked):
                return f"there is no GPU {number}"
        return "a GPU is named twice" if len(set(numbers)) < len(numbers) else ""

    def _inventory(self) -> str:
        return f"This machine's GPUs are {', '.join(self.installed)}." if self.installed else ""
