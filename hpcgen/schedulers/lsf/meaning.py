"""What a `#BSUB` header asks for, and which job keys say the same."""

import re

from hpcgen.model import Directive
from hpcgen.schedulers.lsf import LsfSettings, gpus, values
from hpcgen.schedulers.lsf.layout import Layout
from hpcgen.schedulers.reading import EarlySignal, Reading, Use
from hpcgen.schedulers.stated import Header, signal_name
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Site
from hpcgen.units import format_duration


def interpret(header: Header, use: Use, site: Site | None) -> Reading:
    reading = Reading(header)
    _name(reading)
    if stated := header.get("-q"):
        reading.queue = ",".join(stated.text.split())
        reading.add([stated], {"queue": reading.queue or None})
    reading.add_text("-P", "account")
    reading.add_text("-U", "reservation")
    if (stated := header.get("-W")) and (seconds := header.parse(stated, values.run_limit)):
        reading.walltime = seconds
        reading.add([stated], {"walltime": format_duration(seconds)}, form="both" if "/" in stated.text else "keys")
    if stated := header.get("-x"):
        reading.whole_nodes = True
        reading.add([stated], {"exclusive": True})
    Layout(reading, use, site.lsf if site else LsfSettings.model_construct()).read()
    _log(reading, "output", "-o", "-oo")
    _log(reading, "error", "-e", "-eo")
    _mail(reading)
    reading.add_workdir("-cwd")
    if stated := header.get("-w"):
        part = reading.add([stated], values.dependency(stated.text))
        if part.keys and "exit" in stated.text:
            part.note = "`after.failed` needs one element of an array to fail, where exit() needs all"
    _warning(reading)
    if (stated := header.get("-g")) and stated.text.isdigit():
        message = "in a header, -g names a job group and asks for no GPU; it is jsrun's -g that counts GPUs"
        header.findings.error("job-group", stated.line, message, "Move it to the jsrun line, or use -gpu.")
    reading.add_the_rest(taken_apart={"-R"})
    return reading


def _name(reading: Reading) -> None:
    if (stated := reading.header.get("-J")) and (parsed := reading.header.parse(stated, values.job_name)):
        name, array = parsed
        if array:
            reading.add_array(stated, array, {"name": name or None})
            reading.unlike_twins.add("LSB_JOBNAME")  # it ends in the index
        else:
            reading.add([stated], {"name": name or None})


def _log(reading: Reading, key: str, appending: str, overwriting: str) -> None:
    if not (stated := reading.header.get(appending, overwriting)):
        return
    reading.logs.append(stated)
    # Given a folder, LSF names the file itself.
    path = stated.text + (f"%J{'_%I' * bool(reading.array)}.{key[:3]}" if stated.text.endswith("/") else "")
    portable = path and not re.search(r"%(?![JI])|\$|^~", path)
    form = "keys" if stated.option == appending and path == stated.text else "both"
    reading.add(reading.header.all(appending, overwriting), {key: path if portable else None}, form=form)


def _mail(reading: Reading) -> None:
    header = reading.header
    if not header.get("-u", "-B", "-N", "-Ne"):
        return
    reading.add_text("-u", "mail.to")
    wanted = {"begin": header.get("-B"), "end": header.get("-N"), "fail": header.get("-N", "-Ne")}
    reading.add(header.all("-B", "-N", "-Ne"), {"mail.when": [event for event, stated in wanted.items() if stated]})


def _warning(reading: Reading) -> None:
    action, ahead = reading.header.get("-wa"), reading.header.get("-wt")
    if action and ahead:
        reading.warning = EarlySignal(action.line, signal_name(action.text), reaches_program=True)
    elif alone := action or ahead:
        message = "-wa and -wt work only together, so no warning comes unless the queue supplies the other"
        reading.header.findings.note("conflict", alone.line, message, "Give both, like `-wa URG -wt 5`.")


def additions(header: Header, directive: Directive) -> list[str] | None:
    option, value = directive.option, directive.value or ""
    typed = " ".join(stated.text for stated in header.all(option))
    if option == "-gpu" and typed:
        new = [term for term in value.split(":") if term.partition("=")[0] not in typed and term != "-"]
        is_scoped = "/host" in value and bool(re.search(r"num=\d+(?![\d/])", typed))
        return [f"`{':'.join(new)}` to -gpu"] * bool(new) + ["`/host` to its count"] * is_scoped
    if option == "-R" and typed:
        return [f"`{span}`" for span in re.findall(r"span\[[^]]*\]", value) if "span" not in typed]
    return None


def check_site(reading: Reading, profile: Profile) -> None:
    header, settings = reading.header, profile.site.lsf
    line = reading.line_of("gpus_per_node")
    if (stated := header.get("-gpu")) and gpus.syntax(settings) == "legacy":
        remedy = "Write `-R rusage[ngpus_excl_p=N]`."
        header.findings.error("site-syntax", stated.line, "this site's LSF refuses -gpu", remedy)
    elif not stated and line and gpus.syntax(settings) != "legacy":
        remedy = f'Write `-gpu "num={reading.gpus_per_node}:mode={reading.gpu_mode}"`.'
        header.findings.error("site-syntax", line, "this site's LSF refuses GPUs in rusage[]", remedy)
    if (stated := header.get("-nnodes")) and settings.allocation != "nodes":
        header.findings.error("site-syntax", stated.line, "this site's LSF refuses -nnodes", "Use -n and span[].")
