"""Finding a job's logs among the files, where the scheduler cannot name them."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from hpcgen.errors import BadValue
from hpcgen.model import Scheduler
from hpcgen.names import file_stem
from hpcgen.resolve.logs import fixed_folder
from hpcgen.schedulers.client import Client, Record
from hpcgen.spec.ids import JobId

_SUFFIXES = (".out", ".err", ".log")
_MAX_DEPTH = 3
_TOKEN = re.compile(r"(%[0-9]*[A-Za-z]|%%)")
_LONE_NUMBER = re.compile(r"(?<![^\W_])\d+(?![^\W_])")


def find_logs(scheduler: Scheduler, client: Client, job: JobId, records: Sequence[Record]) -> dict[str, bool]:
    """The logs in the job's folder, or the current one, and one folder down; each with whether it is the error log."""
    if records:  # the id may be an alias
        whole = records[0].job.rpartition(":")[2].partition("+")[0]
        job = JobId(whole, job.element or ("" if records[1:] else records[0].element))
    job, base = job._replace(job=scheduler.in_file_names(job.job)), (records[0].folder if records else None) or ""
    files = _with_id(job, glob.escape(base)) + _with_id(job, os.path.join(glob.escape(base), "*"))
    names = {name for record in records for name in (record.name, file_stem(record.name))}
    logs = {
        path: is_error for form, is_error in client.default_logs.items() for path in _filled_in(form, job, "", base)
    }
    # The copy that `submit` keeps tells the job's name, and where its logs go.
    for script in _kept_scripts(job, base):
        names.add(name := os.path.basename(script).removesuffix(f"-{job.job}.sh"))
        for log, is_error in _logs_in_header(scheduler, script):
            pattern = client.unescaped(log)
            files += _with_id(job, glob.escape(os.path.join(base, fixed_folder(pattern, name))))
            logs |= dict.fromkeys(_filled_in(pattern, job, name, base), is_error)
    is_array = True if job.element else any(record.element for record in records) if records else None
    for path in files:
        stem, suffix = os.path.splitext(os.path.basename(path))
        if suffix in _SUFFIXES and any(_is_named_after(job, each, is_array) for each in _without_name(stem, names)):
            logs[path] = suffix == ".err"
    # A file may have been reached by two ways.
    distinct = {os.path.realpath(path): (path, is_error) for path, is_error in logs.items()}
    return dict(sorted(distinct.values(), key=lambda log: (list(map(int, re.findall(r"\d+", log[0]))), log[1])))


def _with_id(job: JobId, folder_pattern: str) -> list[str]:
    return glob.glob(os.path.join(folder_pattern, f"*{glob.escape(job.job)}*"))


def _kept_scripts(job: JobId, base: str) -> list[str]:
    """The nearest ones, since a search of every folder could take long."""
    for depth in range(_MAX_DEPTH + 1):
        if found := glob.glob(os.path.join(glob.escape(base), *["*"] * depth, f"*-{glob.escape(job.job)}.sh")):
            return found
    return []


def _filled_in(pattern: str, job: JobId, name: str, base: str) -> list[str]:
    """The files that the pattern gives for this job. Nothing, if they vary and do not have its id."""
    pieces = _TOKEN.split(os.path.join(base.replace("%", "%%"), pattern))
    tokens = [piece[-1] for piece in pieces[1::2]]
    if not set(tokens) <= {"x", "%"} and not set(tokens) & set("jJA"):
        return []
    fixed = {"x": name, "%": "%"}
    forms = {**dict.fromkeys("jJA", f"0*{re.escape(job.job)}"), **dict.fromkeys("aI", r"(\d+)")}
    wild, exact = glob.escape(pieces[0]), re.escape(pieces[0])
    for token, text in zip(tokens, pieces[2::2], strict=True):
        if token in fixed:
            text = fixed[token] + text
        else:
            wild, exact = f"{wild}*", exact + forms.get(token, "[^/]*")
        wild, exact = wild + glob.escape(text), exact + re.escape(text)
    matches = (re.fullmatch(exact, path) for path in glob.glob(wild) if os.path.isfile(path))
    return [found[0] for found in matches if found and (not found.groups() or job.includes([int(found[1])]))]


def _logs_in_header(scheduler: Scheduler, script: str) -> Iterator[tuple[str, bool]]:
    with contextlib.suppress(OSError, BadValue), open(script, errors="surrogateescape") as file:
        lines = itertools.takewhile(lambda line: line.startswith("#"), file)
        header = [each for line in lines if line.startswith(scheduler.prefix) for each in scheduler.split(line.strip())]
        yield from ((log.value, role == "error") for role, log in scheduler.logs_in(header).items() if log.value)


def _without_name(stem: str, names: set[str]) -> list[str]:
    """A number in the job's name is not its id."""
    return [stem, *(stem.replace(name, "", 1).strip("-_.") for name in names if name)]


def _is_named_after(job: JobId, stem: str, is_array: bool | None) -> bool:
    """Whether the id ends the name, or starts it and is its only number: 2024 is not the id in exp-2024-77."""
    joint = {True: r"[-_.]", False: r"(?!)", None: "_"}[is_array]
    for found in re.finditer(rf"(?<!\d)0*{re.escape(job.job)}(?:{joint}(\d+))?(?!\d)", stem):
        before, index, after = stem[: found.start()], found[1], stem[found.end() :]
        # x_2024_77 may be an element of job 2024, or job 77; and in x-2024_77, 77 is an index.
        is_doubtful = is_array is None and re.search(r"_$" if index else r"\d_$", before)
        stands_right = not after or (not before and after[0] in "-_." and not _LONE_NUMBER.search(after))
        if stands_right and not is_doubtful and job.includes([int(index)] if index else []):
            return True
    return False
