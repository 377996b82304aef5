"""NVIDIA GPUs, as the driver's management library reports them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import pynvml

from hpcgen.topology.model import Gpu

_MASK_WORDS = 128
_SWITCH = "switch"
_PCIE_LEVELS = {
    pynvml.NVML_TOPOLOGY_INTERNAL: "PIX",
    pynvml.NVML_TOPOLOGY_SINGLE: "PIX",
    pynvml.NVML_TOPOLOGY_MULTIPLE: "PXB",
    pynvml.NVML_TOPOLOGY_HOSTBRIDGE: "PHB",
    pynvml.NVML_TOPOLOGY_NODE: "NODE",
    pynvml.NVML_TOPOLOGY_SYSTEM: "SYS",
}


def list_gpus() -> list[Gpu]:
    """The GPUs in nvidia-smi's order. One that is lost or forbidden is left out, and the others keep their numbers."""
    pynvml.nvmlInit()  # which raises if the library is missing, or cannot reach the kernel's driver
    try:
        found = (_ask(pynvml.nvmlDeviceGetHandleByIndex, n) for n in range(_ask(pynvml.nvmlDeviceGetCount) or 0))
        handles = {index: handle for index, handle in enumerate(found) if handle}
        buses = {index: _bus_id(_ask(pynvml.nvmlDeviceGetPciInfo, handle)) for index, handle in handles.items()}
        nvlinks = {index: _nvlinks(handle) for index, handle in handles.items()}

        def link(one: int, other: int) -> str | None:
            count = nvlinks[one][buses[other] or ""] + min(nvlinks[one][_SWITCH], nvlinks[other][_SWITCH])
            if count:
                return f"NV{count}"
            return _PCIE_LEVELS.get(_ask(pynvml.nvmlDeviceGetTopologyCommonAncestor, handles[one], handles[other]))

        gpus = []
        for index, handle in handles.items():
            # nvmlDeviceGetNumaNodeId would name the node of the GPU's own memory, not the one next to it.
            memory = _bits(_ask(pynvml.nvmlDeviceGetMemoryAffinity, handle, _MASK_WORDS, 0))
            processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)
            gpus.append(
                Gpu(
                    index,
                    numa=memory[0] if len(memory) == 1 else None,
                    cpus=_bits(_ask(pynvml.nvmlDeviceGetCpuAffinity, handle, _MASK_WORDS)),
                    name=_ask(pynvml.nvmlDeviceGetName, handle),
                    uuid=_ask(pynvml.nvmlDeviceGetUUID, handle),
                    bus_id=buses[index],
                    links={other: path for other in handles if other != index and (path := link(index, other))},
                    busy=None if processes is None else bool(processes),
                )
            )
        return gpus
    finally:
        _ask(pynvml.nvmlShutdown)


def _ask(function: Callable[..., Any], *arguments: object) -> Any:
    """The answer, or None: most calls are unsupported on some GPU or driver."""
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None


def _bits(words: Iterable[int] | None) -> tuple[int, ...]:
    return tuple(at * 64 + bit for at, word in enumerate(words or ()) if word for bit in range(64) if word >> bit & 1)


def _bus_id(pci: Any) -> str | None:
    """As sysfs spells it: NVML pads the domain to eight digits."""
    return re.sub(r"^0+(?=\w{4,}:)", "", pci.busId.lower()) if pci else None


def _nvlinks(handle: object) -> Counter[str | None]:
    """How many active links lead to each bus id, and to switches."""
    ends: Counter[str | None] = Counter()
    for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
        if not _ask(pynvml.nvmlDeviceGetNvLinkState, handle, link):
            continue
        if _ask(pynvml.nvmlDeviceGetNvLinkRemoteDeviceType, handle, link) == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            ends[_SWITCH] += 1
        else:
            ends[_bus_id(_ask(pynvml.nvmlDeviceGetNvLinkRemotePciInfo, handle, link))] += 1
    return ends
