"""The logs of a `#PBS` header as `output` and `error`."""

import os
import re

from hpcgen.schedulers.pbs.logs import INDEX
from hpcgen.schedulers.pbs.torque import TorqueHeader
from hpcgen.schedulers.reading import Reading
from hpcgen.schedulers.stated import VARIABLE, Stated

OPTIONS = ("-o", "-e", "-j", "-k")

_KEYS = {"-o": "output", "-e": "error"}
_OF_TORQUE = {"PBS_JOBID": "%j", "PBS_JOBNAME": "%x", "PBS_ARRAYID": "%a", "USER": "%u", "PBS_O_WORKDIR": "."}
_HOST = re.compile(r"^[\w.${}-]+:")


def add_logs(reading: Reading) -> None:
    header = reading.header
    is_torque, joined = isinstance(header, TorqueHeader), header.value("-j", str)
    streams = {"oe": ["-o"], "eo": ["-e"]}.get(joined or "", ["-o", "-e"])
    named = {stated.option: stated for stated in header.all(*streams)}
    # Torque adds the index to each element's log.
    own = f"-{INDEX}" * bool(is_torque and reading.array)
    reading.logs = [one._replace(value=_with_suffix(_HOST.sub("", one.text), own)) for one in named.values()]
    patterns = {log.option: _pattern(log.text, reading) for log in reading.logs}
    paths = [patterns.get(option) or _default(option, reading) for option in streams]
    keys = dict(zip(_KEYS.values(), paths, strict=False))
    stated, kept = header.all(*OPTIONS), header.get("-k")
    omit = ("-k",) * (not kept)
    _check(reading, kept)
    if is_torque and any("$" in one.text or own for one in named.values()):
        # As directives, these would mean something else to PBS.
        lost = " and ".join(f"`{one}`" for option, one in named.items() if not patterns[option])
        note = lost and f"no job file can say {lost}, so that log gets its default name"
        reading.add(stated, keys, fallback="keys", note=note, remedy="Write the path out in `output` or `error`.")
        return
    is_plain = all(patterns.get(option) and ":" not in named[option].text for option in streams)
    is_plain &= not any(path.endswith("/") for path in paths)
    is_plain &= joined != "eo" and len(set(paths)) == len(paths) and (not kept or sorted(kept.text) == ["d", "e", "o"])
    # Only PBS itself can give a log its default name, and write into it why it has killed the job.
    reading.add(
        stated, keys, form="keys" if is_plain else "both", fallback="both", generated=("-j",), omit=omit, away=(*keys,)
    )


def _with_suffix(path: str, suffix: str) -> str:
    if os.path.isdir(path):
        return os.path.join(path, "")
    return path if path.endswith("/") or path == os.devnull else path + suffix


def _default(option: str, reading: Reading) -> str:
    separator = "-" if isinstance(reading.header, TorqueHeader) else "."
    return f"%x.{option[1]}" + (f"%A{separator}%a" if reading.array else "%j")


def _pattern(path: str, reading: Reading) -> str | None:
    path = path.replace("%", "%%")
    if reading.array:
        path = path.replace(INDEX, "%a")
    if isinstance(reading.header, TorqueHeader):
        path = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: _OF_TORQUE.get(found[1] or found[2], found[0]), path)
    return None if VARIABLE.search(path) else path


def _check(reading: Reading, kept: Stated | None) -> None:
    findings, keeps = reading.header.findings, kept.text if kept else ""
    if kept and "d" in keeps:  # the logs are added to
        return
    files = [log for log in reading.logs if log.text != os.devnull]
    for log in (log for log in files if log.option[1] in keeps):
        message = f"with `{kept}`, {log.option} is ignored, and the log goes to your home folder"
        findings.note("conflict", log.line, message, "Write `-k doe`, or remove -k.")
    files = [log for log in files if log.option[1] not in keeps and not log.text.endswith("/")]
    if files[1:] and files[0].text == files[1].text:
        message = "-o and -e name the same file, so one stream replaces the other"
        remedy, may_be_folder = "Write `-j oe` in place of -e, or end a folder in `/`.", "." not in files[0].text[-8:]
        findings.error("shared-log", files[1].line, message, remedy, mild=may_be_folder)
    elif fixed := [log for log in files if not reading.array and not VARIABLE.search(log.text)]:
        message = f"the next job from this script replaces {fixed[0].text}"
        findings.note("shared-log", fixed[0].line, message, "Name a folder, as in `-o logs/`, or add `-k doe`.")
