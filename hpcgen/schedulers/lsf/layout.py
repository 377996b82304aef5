"""The hosts, slots, memory and GPUs of a `#BSUB` header, which are spread over -n, -R, -M and -gpu."""

import re
from collections.abc import Iterable
from typing import Any

from hpcgen.errors import BadValue, did_you_mean
from hpcgen.schedulers.lsf import LsfSettings, gpus, requirements, values
from hpcgen.schedulers.reading import Form, Reading, ResourceSets, Use
from hpcgen.schedulers.stated import Stated, count
from hpcgen.spec.fields import Memory
from hpcgen.units import divide_up, format_size

_LEGACY_GPUS = {"ngpus_excl_p": "exclusive_process", "ngpus_shared": "shared", "ngpus_excl_t": "", "ngpus_physical": ""}
_SAID_BY_KEYS = {"num", "mode", "mps", "j_exclusive", "gmodel", "gtile", "nvlink", "glink", "mig", "gmem"}
_CORES = re.compile(r"(?:core|thread)(?:\(([1-9][0-9]{0,5})(?:[^()]|\([^()]*\))*\))?(?:\*([1-9][0-9]{0,5}))?")
_FEATURES = re.compile(r"\w+(?: ?&& ?\w+)*|\w+(?: ?\|\| ?\w+)+")
_ILLEGAL_TOGETHER = (
    ("mode=exclusive_process", "j_exclusive=no", "LSF keeps other jobs off such a GPU all the same"),
    ("gvendor=amd", "mode=exclusive_process", "AMD GPUs have no such mode"),
    ("gvendor=amd", "mps=yes", "MPS is NVIDIA's"),
    ("glink=yes", "nvlink=yes", "glink replaces nvlink"),
    ("gpack=yes", "mode=exclusive_process", "only shared GPUs can be packed"),
    ("block=yes", "aff=yes", "LSF drops the affinity"),
)


def _terms(text: str) -> list[tuple[str, str]]:
    """The sections of a -R string, with one for each resource of an rusage."""
    terms: list[tuple[str, str]] = []
    for name, content in requirements.sections(text):
        if name not in requirements.SECTIONS:
            raise BadValue(f"`{name}` is not a section", did_you_mean(name, requirements.SECTIONS))
        if name == "rusage" and not re.search(r"\|\||duration|decay|\(|ngpus_physical[^,]*:", content):
            terms += [(name, term.replace(" ", "")) for term in requirements.usage(content).values()]
        else:
            terms.append((name, content))
    return terms


def _span(content: str) -> tuple[str, int | None]:
    found = re.fullmatch(r"(hosts|ptile|block|stripe|gtile)(?:=(.+))?", content.replace(" ", ""))
    if not found or not re.fullmatch(r"(?:-1|'?!'?|[0-9]+|\w+:[0-9]+)?(?:[,:]\S+)?", found[2] or ""):
        raise BadValue("it is not a span", "Write `span[hosts=1]` or `span[ptile=SLOTS]`.")
    return found[1], count(found[2]) if (found[2] or "").isdigit() else None


def _used_by_jsrun(launches: Iterable[ResourceSets], nodes: int) -> dict[str, int | None]:
    """The keys for the launch that takes the most from a node."""
    counts = ((sets.per_node or divide_up(sets.total or 0, nodes), sets) for sets in launches)
    on_node = [(number * sets.gpus, number * sets.cpus, number * sets.tasks) for number, sets in counts if number]
    if not on_node:
        return {}
    gpu_count, cpus, tasks = max(on_node)
    return {"tasks_per_node": tasks, "cpus_per_task": divide_up(cpus, tasks), "gpus_per_node": gpu_count or None}


class Layout:
    def __init__(self, reading: Reading, use: Use, settings: LsfSettings) -> None:
        self.reading, self.use, self.settings, self.header = reading, use, settings, reading.header
        self.findings = reading.header.findings
        self.sections: list[Stated] = []
        """What is left of the -R strings, one section or resource in each."""
        self.compound = any(requirements.is_compound(stated.text) for stated in self.header.all("-R"))
        for stated in self.header.all("-R"):
            if self.compound:
                self.sections.append(stated)
            else:
                terms = self.header.parse(stated, _terms) or ()
                self.sections += [stated._replace(value=f"{name}[{content}]") for name, content in terms]
        self.slots_per_host: int | None = None
        self.slots_as_placed = 1
        """On each host. Where LSF has a choice, this is for the fewest hosts that it could take."""

    def read(self) -> None:
        if self.header.get("-nnodes"):
            self.add_whole_nodes()
        else:
            self.add_slots()
        self.add_gpus()
        self.add_memory()
        self.add_other_sections()

    def take(self, pattern: str) -> tuple[Stated | None, str]:
        """Removes the sections that match, and returns the last of them with the pattern's group."""
        if self.compound:
            return None, ""
        found = [(stated, match[1]) for stated in self.sections if (match := re.fullmatch(pattern, stated.text))]
        taken = {stated for stated, _ in found}
        self.sections = [stated for stated in self.sections if stated not in taken]
        for earlier, _ in found[:-1]:
            if earlier.text != found[-1][0].text:
                message = f"`{earlier.text}` and `{found[-1][0].text}` disagree; LSF takes one or refuses the job"
                self.findings.note("repeated", earlier.line, message, "Keep one of the two.")
        return found[-1] if found else (None, "")

    def add_whole_nodes(self) -> None:
        reading = self.reading
        reading.nodes, reading.whole_nodes = self.header.value("-nnodes", count), True
        keys = {"nodes": reading.nodes, "exclusive": True} if reading.nodes else {}
        part = reading.add(self.header.all("-nnodes", "-x"), keys, generated=("-n", "-R", "-x"), fallback="both")
        if self.settings.allocation == "nodes":
            part.keys.pop("exclusive", None)
        elif keys:
            part.form = "both"
        part.note = "-nnodes takes whole nodes, so the header says nothing of their GPUs and CPUs"
        part.remedy = "For another site, add `gpus_per_node` and `cpus_per_task`."
        if reading.nodes and (used := _used_by_jsrun(self.use.resource_sets, reading.nodes)):
            if self.header.get("-gpu"):
                used.pop("gpus_per_node")
            reading.add([], used, form="both")
            part.note += "; elsewhere the job gets those that jsrun takes"
            part.remedy = ""

    def add_slots(self) -> None:
        reading, number = self.reading, self.header.get("-n")
        fewest, is_exact = (self.header.parse(number, values.slots) or (0, False)) if number else (1, True)
        slots = fewest if is_exact else None
        span, content = self.take(r"span\[(.*)\]")
        affinity, binding = self.take(r"affinity\[(.*)\]")
        kind, size = (span and self.header.parse(span, lambda _: _span(content))) or ("", None)
        per_host, note = None, ""
        if not slots or self.compound or "-R" in self.header.unreadable:
            pass
        elif slots == 1 or (kind, size) == ("hosts", 1) or (kind in ("ptile", "block") and slots <= (size or 0)):
            per_host = slots
        elif kind == "ptile" and size and not slots % size:
            per_host = size
        elif kind == "ptile" and size and span:
            message = f"{slots} slots do not divide into hosts of {size}, so the last host gets only {slots % size}"
            self.findings.note("task-count", span.line, message, f"Make -n a multiple of {size}.")
        elif not span and number:
            self.report_no_span(number, slots)
            if not self.use.launches:
                per_host, note = (
                    slots,
                    f"nothing here would use a second host, so elsewhere the {slots} slots are on one",
                )
        reading.tasks = reading.cpus = slots
        stated, generated = [number, span, affinity], ("-n", "-R")
        found = _CORES.match(binding.replace(" ", ""))
        cores = int(found[1] or 1) * int(found[2] or 1) if found else 1
        if not slots or not per_host:
            known = number and not self.compound and self.header.unreadable.isdisjoint(generated)
            placed = self.place(fewest, size if kind == "ptile" else None, cores) if known else {}
            reading.add_placement(stated, placed, generated)
            return
        self.slots_per_host = self.slots_as_placed = per_host
        reading.nodes, reading.cpus = slots // per_host, slots * cores
        ranks = self.ranks_per_host(per_host, reading.nodes)
        reading.ranks = ranks * reading.nodes
        keys = {"nodes": reading.nodes, "tasks_per_node": ranks, "cpus_per_task": reading.cpus // reading.ranks}
        if not number and not affinity:
            keys = {"nodes": 1}
        # Without a span, a file that the script calls may still start ranks on several hosts.
        form: Form = "both" if affinity or note else "keys"
        reading.add(stated, keys, form=form, generated=generated, fallback="both", note=note)

    def place(self, slots: int, at_most: int | None, cores: int) -> dict[str, int]:
        hosts = divide_up(slots, at_most or slots)
        self.slots_as_placed = divide_up(slots, hosts)
        ranks = self.ranks_per_host(self.slots_as_placed, hosts)
        return {"nodes": hosts, "tasks_per_node": ranks, "cpus_per_task": self.slots_as_placed * cores // ranks}

    def report_no_span(self, number: Stated, slots: int) -> None:
        waste = "each with its own GPUs" if self.use.launches else "and the program can use only those on the first"
        message = f"without span[], LSF may scatter the {slots} slots over several hosts, {waste}"
        remedy = 'Add `#BSUB -R "span[hosts=1]"`, or `span[ptile=SLOTS]` for several hosts.'
        # One name after -m may also be a group of hosts.
        names_host = any(re.fullmatch(r"[\w.-]+", stated.text) for stated in self.header.all("-m"))
        names_host = names_host or any(re.search(r"hname ?==[^|]*$", stated.text) for stated in self.sections)
        self.findings.error("no-span", number.line, message, remedy, mild=self.use.launches or names_host)

    def ranks_per_host(self, slots: int, hosts: int) -> int:
        """LSF has only slots. Those that no rank takes are the ranks' CPUs."""
        if not self.use.launches or self.use.ranks == 0:
            return 1
        each, left_over = divmod(self.use.ranks or 0, hosts)
        return each if each and not left_over and not slots % each else slots

    def add_gpus(self) -> None:
        legacy, term = self.take(rf"rusage\[((?:{'|'.join(_LEGACY_GPUS)})=0*[1-9][0-9]{{0,5}}(?:\.0*)?)(?::[^|]*)?\]")
        if stated := self.header.get("-gpu"):
            if legacy:
                message = f"LSF takes either -gpu or {term.partition('=')[0]}, as the site is set up, but never both"
                # Sites that take -gpu know ngpus_physical, and some hand out examples with both.
                if mild := term.startswith("ngpus_physical"):
                    message = "-gpu and ngpus_physical both ask for GPUs, and only one of them counts"
                self.findings.error("gpu-options", legacy.line, message, "Keep the one that the site uses.", mild=mild)
                self.sections.append(legacy)
            if (given := self.header.parse(stated, values.gpu_keys)) is not None:
                self.add_gpu_option(stated, given)
        elif legacy:
            resource, _, number = term.partition("=")
            mode = _LEGACY_GPUS[resource]
            keys = self.gpu_keys({"num": number.partition(".")[0], "mode": mode or "shared"})
            self.reading.mps = any("LSB_START_JOB_MPS=Y" in env.text.upper() for env in self.header.all("-env"))
            part = self.reading.add([legacy], keys, fallback="both")
            if keys and (not mode or ":" in legacy.text or self.reading.mps or not self.reading.gpus_per_node):
                part.form = "both"
            elif keys and gpus.syntax(self.settings) != "legacy":
                part.note = f"{resource} became GPU keys, which most profiles write as -gpu"
                part.remedy = "For a site that still counts GPUs this way, render with `-p lsf-legacy`."

    def add_gpu_option(self, stated: Stated, given: dict[str, str]) -> None:
        terms = {f"{key}={'yes' if key == 'mps' and value != 'no' else value}" for key, value in given.items()}
        for first, second, reason in _ILLEGAL_TOGETHER:
            if first in terms and second in terms:
                message = f"{first} does not go with {second}: {reason}"
                self.findings.error("gpu-options", stated.line, message, "Remove one of the two.")
        keys = self.gpu_keys(given) if given else {"gpus_per_node": 1}
        exact = bool(self.reading.gpus_per_node) and given.keys() <= _SAID_BY_KEYS
        exact = exact and "," not in given.get("mps", "") and ("gmem" not in given or "gpu.memory" in keys)
        # With /task, LSF also tells each task which GPUs are its own.
        self.reading.binds_gpus = given.get("num", "").endswith("/task")
        exact = exact and not (self.reading.binds_gpus and self.use.launches)
        part = self.reading.add([stated], keys, form="keys" if exact else "both", fallback="both")
        if keys.get("gpu.mps") and not self.use.by_hpcgen:
            part.at_home = ("gpu.mps",)
            part.note = "only LSF starts MPS for this job; elsewhere hpcgen does, and only for what it launches"
            part.remedy = "To carry it over, set `gpu.mps` and a `launcher`, and write `launch PROGRAM`."
        if not given:
            part.note = "`-gpu -` takes the site's settings; elsewhere the job gets one GPU, which is LSF's default"

    def gpu_keys(self, given: dict[str, str]) -> dict[str, Any]:
        reading = self.reading
        number, _, scope = given.get("num", "1").partition("/")
        per_slot = scope == "task" or (not scope and self.settings.gpu_scope == "slot")
        reading.gpus_per_node = (self.slots_per_host and int(number) * self.slots_per_host) if per_slot else int(number)
        reading.gpu_mode, reading.gpu_model = given.get("mode", "shared"), given.get("gmodel")
        reading.gpu_dedicated = given.get("j_exclusive") == "yes" or reading.gpu_mode == "exclusive_process"
        mps = given.get("mps", "no").partition(",")[0]
        reading.mps = mps != "no"
        if not int(number):
            return {}
        memory = values.amount(given["gmem"]).megabytes(self.settings.memory_unit) if "gmem" in given else None
        tile = given.get("gtile", "")
        keys = {
            "gpus_per_node": int(number) * (self.slots_as_placed if per_slot else 1),
            "gpu.mode": reading.gpu_mode,
            "gpu.mps": {"no": False, "yes": True}.get(mps, mps),
            "gpu.dedicated": reading.gpu_dedicated,
            "gpu.per_socket": "even" if "!" in tile else int(tile) if tile else None,
            "gpu.nvlink": "yes" in (given.get("nvlink"), given.get("glink")) or None,
            "gpu.model": reading.gpu_model,
            "gpu.memory": format_size(memory) if memory else None,
            "gpu.mig": given.get("mig"),
        }
        return {key: value for key, value in keys.items() if value is not None}

    def per_host(self, amount: values.Amount | None, site_scope: str | None) -> int | None:
        """Megabytes on each host, if no guess is needed."""
        if not amount or not (megabytes := amount.megabytes(self.settings.memory_unit)):
            return None
        scope = amount.scope or site_scope or ("host" if self.reading.tasks == 1 else None)
        if scope == "slot" and self.slots_per_host:
            return megabytes * self.slots_per_host
        if scope == "job" and self.reading.nodes:
            return divide_up(megabytes, self.reading.nodes)
        return megabytes if scope == "host" else None

    def add_memory(self) -> None:
        reading, settings = self.reading, self.settings
        reservation, text = self.take(r"rusage\[mem=([^,:|]*)\]")
        limit = self.header.get("-M")
        amount = reservation and self.header.parse(reservation, lambda _: values.amount(text))
        reserved = self.per_host(amount, settings.memory_scope)
        limited = self.per_host(self.header.value("-M", values.amount), settings.limit_scope)
        if limit and not reservation and not any("mem" in stated.text for stated in self.sections):
            message = "-M caps the job's memory but sets none aside, so unless the site does, the host may run out"
            self.findings.note("unreserved-memory", limit.line, message, f'Add `-R "rusage[mem={limit.text}]"`.')
        megabytes = reserved if reservation else limited
        if not megabytes:
            if reservation or limit:
                note = "the memory stays raw: sites differ in its unit, and in whether it is for each slot or host"
                remedy = "Import with `-p SITE`, whose profile has `memory_unit` and `memory_scope`, or write `memory`."
                generated = ("-M",) * bool(settings.limit_scope)
                reading.add([reservation, limit], generated=generated, note=note, remedy=remedy)
            return
        reading.memory = Memory(megabytes)
        # The key writes a limit wherever the profile knows how, and that may kill a job that had none.
        same_limit = limit and limited == megabytes and settings.limit_scope and "!" not in limit.text
        omit = ("-M",) * bool(settings.limit_scope and not limit)
        part = reading.add([reservation, limit if same_limit else None], {"memory": format_size(megabytes)}, omit=omit)
        part.fallback = "both"
        if not reservation:
            part.note = "the job now also reserves the memory that -M allowed it"

    def add_other_sections(self) -> None:
        selections = [stated for stated in self.sections if stated.text.startswith("select[")]
        features = [stated for stated in selections if _FEATURES.fullmatch(stated.text[7:-1])]
        if features and not self.compound and (len(features) == 1 or not any("|" in one.text for one in features)):
            names = "&".join(re.sub(r" ?([&|])\1 ?", r"\1", stated.text[7:-1]) for stated in features)
            self.reading.add(features, {"constraint": names})
            taken = set(features)
            self.sections = [stated for stated in self.sections if stated not in taken]
        for stated in self.sections:
            self.reading.add([stated])
