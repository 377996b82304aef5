"""What a `#PBS` header asks for, and which job keys say the same."""

import re

from hpcgen.model import Directive
from hpcgen.schedulers.pbs import log_keys, surroundings, torque, values
from hpcgen.schedulers.pbs.header import is_array
from hpcgen.schedulers.pbs.layout import Layout, settings_of
from hpcgen.schedulers.pbs.torque import TorqueHeader
from hpcgen.schedulers.reading import Reading, Use
from hpcgen.schedulers.stated import Header
from hpcgen.shell.scanner import Body
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Site
from hpcgen.units import format_duration

# PBS mails at `e` however the job has ended.
_MAIL_LETTERS = {"begin": "b", "end": "e", "fail": "ae"}
_AS_RENDERED = ("n", "b", "ae", "abe")


def interpret(header: Header, use: Use, site: Site | None) -> Reading:
    if isinstance(header, TorqueHeader):
        _check_torque(header, use, site)
    reading = torque.translated(header) if isinstance(header, TorqueHeader) else Reading(header)
    reading.add_text("-N", "name")
    if (queue := header.get("-q")) and "@" not in queue.text:
        reading.queue = reading.add_text("-q", "queue")
    _account_and_qos(reading, site)
    _time(reading)
    (layout := Layout(reading, use, site)).read()
    _array(reading)
    log_keys.add_logs(reading)
    _mail(reading)
    _dependency(reading)
    surroundings.add_folder(reading, use.body)
    surroundings.add_variables(reading, layout.first, use)
    if not header.get("-W umask"):
        note = "PBS keeps the job's files private, so the job omits -W umask; other schedulers pass on your umask"
        reading.add([], omit=("-W umask",), note=note, remedy="Take it out of `omit` to have that on PBS too.")
    reading.add_the_rest(taken_apart=("-d", "-w") if isinstance(header, TorqueHeader) else ())
    return reading


def _check_torque(header: Header, use: Use, site: Site | None) -> None:
    findings, remedy = header.findings, "`hpcgen import` turns the script into a job for any site."
    refused = list(torque.refused_by_pbs(header))
    for stated, result in refused if site else refused[:1]:
        message = f"`{stated}` is for Torque; PBS Professional {result}"
        findings.error("site-syntax", stated.line, message, remedy, mild=not site)
    body = use.body or Body("")
    for name, start, _ in body.references if site else ():
        if torque.VARIABLES.fullmatch(name) and name not in body.assigned:
            message = f"${name} is Torque's, and is empty on PBS Professional"
            findings.note("foreign-variable", body.line_at(start), message, remedy)
    if header.get("-l nodes") and (gpus := header.get("-l ngpus")):
        message = f"beside `-l nodes`, `{gpus}` gives no node a GPU"
        findings.error("gpu-options", gpus.line, message, "Write `select=1:ngpus=N`, or on Torque `nodes=1:gpus=N`.")


def _account_and_qos(reading: Reading, site: Site | None) -> None:
    header, settings = reading.header, settings_of(site)
    if (
        reading.add_text(f"-{settings.account_option}", "account") is None
        and not site
        and (project := header.get("-P"))
    ):
        reading.add([project], {"account": project.text or None}, form="both")
    if settings.qos_resource:
        reading.add_text(f"-l {settings.qos_resource}", "qos")
    elif qos := header.get("-l qos"):
        reading.add([qos], {"qos": qos.text or None}, form="both")


def _time(reading: Reading) -> None:
    header = reading.header
    if not (stated := header.get("-l walltime")) or "-l walltime" in header.unreadable:
        return
    if not (seconds := header.parse(stated, values.duration)):
        return
    reading.walltime = seconds
    reading.add([stated], {"walltime": format_duration(seconds)})
    if (colons := stated.text.count(":")) < 2 and seconds < 300:
        units = "minutes and seconds" if colons else "seconds"
        message = f"PBS reads `{stated.text}` as {units}, so the job ends after {format_duration(seconds)}"
        header.findings.note("short-time", stated.line, message, "Write it as `HH:MM:SS`.")


def _array(reading: Reading) -> None:
    header = reading.header
    if (stated := header.get("-J")) and (array := header.parse(stated, values.array)):
        limit = header.get("-W max_run_subjobs")
        at_once = array.at_once or header.value("-W max_run_subjobs", values.amount) or None
        reading.add_array(stated, array._replace(at_once=at_once))
        reading.parts[-1].stated += [limit] if limit else []
    elif isinstance(header, TorqueHeader) and (stated := header.get("-t")):
        reading.add_array(stated, torque.indices(stated.text))
        reading.parts[-1].fallback = "keys"


def _mail(reading: Reading) -> None:
    header = reading.header
    if not header.get("-M", "-m"):
        return
    reading.add_text("-M", "mail.to")
    events = header.get("-m")
    letters = "".join(sorted(events.text)) if events else "a"
    when = [event for event, any_of in _MAIL_LETTERS.items() if set(any_of) & set(letters)]
    reading.add([events], {"mail.when": when}, form="keys" if letters in _AS_RENDERED else "both", generated=("-m",))


def _dependency(reading: Reading) -> None:
    header = reading.header
    if not (given := header.all("-W depend")):
        return
    merged = given[0]._replace(value=",".join(stated.text for stated in given))
    is_torque = isinstance(header, TorqueHeader)
    keys = {} if is_torque and not values.is_dependency(merged.text) else header.parse(merged, values.dependency) or {}
    reading.add([merged], {**keys})
    for job in filter(is_array, () if is_torque else keys.get("after.ok", ())):
        message = f"afterok goes by the last element of {job} to end, so this job may start though another has failed"
        remedy = "Have the script check the elements' results, or use `after` in a job file."
        header.findings.note("array-dependency", merged.line, message, remedy)


def additions(header: Header, directive: Directive) -> list[str] | None:
    option = directive.option
    if option == "-l select":
        stated = header.get(option)
        added = re.findall(r":(ompthreads=\d+)", directive.value or "")
        return [f"`{item}`" for item in added if not stated or "ompthreads" not in stated.text]
    # The job file names the job and its logs as the scheduler would have.
    is_respelt = isinstance(header, TorqueHeader) and option in ("-l place", "-J", "-v", *log_keys.OPTIONS)
    return [] if option == "-N" or is_respelt else None


def check_site(reading: Reading, profile: Profile) -> None:
    header, settings = reading.header, profile.site.settings
    if settings.request == "totals" and (stated := header.get("-l select")):
        remedy = "Give `-l ncpus=`, `-l ngpus=` and `-l mem=` for the whole job."
        header.findings.error("site-syntax", stated.line, "this site takes totals, not chunks or nodes", remedy)
    if not settings.arrays and (stated := header.get("-J", "-t")):
        header.findings.error("site-limit", stated.line, "this site takes no array jobs", "Submit a job for each.")
