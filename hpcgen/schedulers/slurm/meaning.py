"""What an `#SBATCH` header asks for, and which job keys say the same."""

import re
from typing import Any

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers.reading import EarlySignal, Reading, Use
from hpcgen.schedulers.slurm import values
from hpcgen.schedulers.slurm.layout import Layout
from hpcgen.schedulers.stated import Header
from hpcgen.spec.arrays import Array, parse_array
from hpcgen.spec.fields import Memory
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Site
from hpcgen.units import format_duration, format_size

_MEMORY: dict[str, Any] = {"--mem": "node", "--mem-per-cpu": "cpu", "--mem-per-gpu": "gpu"}
_MAIL_EVENTS = ("begin", "end", "fail")
_ONLY_SLURMS_PATTERN = re.compile(r"%(?![jJAax%])")
_RESPELT = {
    "--nodes": ("--ntasks",),
    "--ntasks-per-node": ("--ntasks",),
    "--cpus-per-task": ("--cpus-per-gpu", "--ntasks", "--ntasks-per-node"),
    "--gres": ("--gpus", "--gpus-per-node", "--gpus-per-task"),
    "--gpus": ("--gres", "--gpus-per-node", "--gpus-per-task"),
    "--gpus-per-node": ("--gres", "--gpus", "--gpus-per-task"),
}


def interpret(header: Header, use: Use, site: Site | None) -> Reading:
    reading = Reading(header)
    reading.add_text("--job-name", "name")
    reading.queue = reading.add_text("--partition", "queue")
    for key in ("account", "qos", "constraint", "reservation"):
        reading.add_text(f"--{key}", key)
    _time(reading)
    if (exclusive := header.get("--exclusive")) and exclusive.value is None:
        reading.whole_nodes = True
        reading.add([exclusive], {"exclusive": True})
    Layout(reading, use, site.slurm.gpu_request if site else "gres").read()
    _memory(reading)
    _array(reading, use)
    _logs(reading)
    _mail(reading)
    reading.add_workdir("--chdir")
    if stated := header.get("--dependency"):
        reading.add([stated], header.parse(stated, values.dependency))
    _warning(reading, use)
    if stated := header.get("--export"):
        # sbatch passes it on to srun in this variable, which a rendered script sets to ALL.
        key = "env.SLURM_EXPORT_ENV"
        reading.add([], {key: stated.text.replace("$", "$$")}, at_home=(key,))
    if not header.get("--cpus-per-task"):
        reading.unlike_twins.add("SLURM_CPUS_PER_TASK")
    reading.add_the_rest()
    return reading


def _time(reading: Reading) -> None:
    if not (stated := reading.header.get("--time")) or not (seconds := reading.header.parse(stated, values.time_limit)):
        return
    reading.walltime = seconds
    reading.add([stated], {"walltime": format_duration(seconds)})
    if re.fullmatch(r"[0-9]+:[0-9]+", stated.text) and seconds < 300:
        message = (
            f"Slurm reads `{stated.text}` as minutes and seconds, so the job ends after {format_duration(seconds)}"
        )
        remedy = f"For hours and minutes, write `{stated.text}:00`."
        reading.header.findings.note("short-time", stated.line, message, remedy)


def _memory(reading: Reading) -> None:
    header = reading.header
    given = header.all(*_MEMORY)
    if len(given) > 1:
        message = f"sbatch refuses `{given[0].option}` together with `{given[1].option}`"
        header.findings.error("conflict", given[1].line, message, "Keep one of the two.")
    has_gpus = any("gpus_per_node" in part.keys for part in reading.parts)
    for stated in given:
        amount, per = header.parse(stated, values.megabytes), _MEMORY[stated.option]
        if amount is not None and (amount or per == "node"):
            reading.memory = Memory(amount, per)
            spelling = f"{format_size(amount)}/{per}".removesuffix("/node") if amount else "all"
            reading.add([stated], {"memory": spelling}, fallback="raw" if per == "gpu" and not has_gpus else "both")


def _indices(text: str) -> Array | None:
    """None for the lists that sbatch takes but the `array` key does not."""
    if not re.fullmatch(r"\[?[0-9]+(?:[-:,][0-9]+)*,?\]?(?:%[0-9]+)?\]?", text):
        raise BadValue("it is not a list of indices", "Write it like `0-99`, `1,4,7`, `0-20:5` or `0-99%4`.")
    if any(int(first) > int(last) for first, last in re.findall(r"(?<![0-9])([0-9]{1,9})-([0-9]{1,9})", text)):
        raise BadValue("a range runs backwards", "Put the lower index first.")
    try:
        return parse_array(text)
    except BadValue:
        return None


def _array(reading: Reading, use: Use) -> None:
    if (stated := reading.header.get("--array")) and (array := reading.header.parse(stated, _indices)):
        reading.add_array(stated, array)
    # Each element has a job id of its own, and only an element has the array's. The command line may make the array.
    in_array = stated or "SLURM_ARRAY_TASK_ID" in use.variables
    reading.unlike_twins |= {"SLURM_JOB_ID", "SLURM_JOBID"} if in_array else {"SLURM_ARRAY_JOB_ID"}


def _logs(reading: Reading) -> None:
    header = reading.header
    reading.logs = header.all("--output", "--error")
    for stated in reading.logs:
        # For the batch step, %J is %j. In a job file it is LSF's, which array elements share.
        path = re.sub("%[%J]", lambda token: token[0].lower(), stated.text)
        portable = path and not _ONLY_SLURMS_PATTERN.search(path.replace("%%", ""))
        reading.add([stated], {stated.option[2:]: path if portable else None})
    if not header.get("--open-mode") and not all(re.search("%[0-9]*[jJA]", stated.text) for stated in reading.logs):
        note = "the log's name has no job id, so the job omits --open-mode, and each run still replaces the log"
        reading.add([], omit=("--open-mode",), note=note, remedy="Take it out of `omit` if you add a `checkpoint`.")
    if not header.get("--output"):
        default = "slurm-%A_%a.out" if header.get("--array") else "slurm-%j.out"
        reading.add([], {"output": default}, generated=("--output",))


def _mail(reading: Reading) -> None:
    header = reading.header
    address, lists = header.get("--mail-user"), header.all("--mail-type")
    if not address and not lists:
        return
    events = {event for stated in lists for event in header.parse(stated, values.mail_types) or ()}
    when = [event for event in _MAIL_EVENTS if event in events or "all" in events]
    if address and address.text:
        reading.add([address], {"mail.to": address.text})
    # Repeats add up in a script, but not among raw directives.
    merged = [lists[0]._replace(value=",".join(stated.text for stated in lists))] if lists else []
    reading.add(merged, {"mail.when": when}, form="keys" if events == set(when) else "both")


def _warning(reading: Reading, use: Use) -> None:
    if not (stated := reading.header.get("--signal")) or not (parsed := reading.header.parse(stated, values.signal)):
        return
    signal, reaches_shell = parsed
    if reaches_shell:
        reading.warning = EarlySignal(stated.line, signal, reaches_program=False)
    elif not use.launches:
        message = f"without `B:`, {signal} goes only to what srun starts, and this script has no srun"
        remedy = f"Start the program with srun, or write `B:{signal}` and trap it."
        reading.header.findings.note("untrapped-signal", stated.line, message, remedy)


def additions(header: Header, directive: Directive) -> list[str] | None:
    # The job file names the job and its log as Slurm would have.
    is_said = directive.option in ("--job-name", "--output") or header.get(*_RESPELT.get(directive.option, ()))
    return [] if is_said else None


def check_site(reading: Reading, profile: Profile) -> None:
    header, spelling = reading.header, profile.site.slurm.gpu_request
    origin = profile.document.origins.get("slurm.gpu_request")
    # The built-in profile's spelling is only a habit.
    if not origin or (origin.file == profile.files[-1] and not profile.site.queues) or spelling == "gpus":
        return
    if stated := header.get("--gpus", *("--gpus-per-node", "--gpus-per-task") * (spelling == "step")):
        wanted = {"gres": "--gres=gpu:N", "gpus-per-node": "--gpus-per-node=N", "step": "srun's options"}[spelling]
        message = f"this site asks for GPUs with {wanted}, and may refuse {stated.option}"
        header.findings.note("site-syntax", stated.line, message, f"Use {wanted}.")
