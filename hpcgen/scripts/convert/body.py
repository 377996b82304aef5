"""A script's body as job keys that behave as it did."""

import itertools
import re
from collections.abc import Container

from hpcgen.resolve.shell_text import PORTABLE_VARIABLES, SCHEDULER_VARIABLE, calls_launch, is_shell
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.convert.draft import Draft
from hpcgen.scripts.convert.interpreter import choose_interpreter
from hpcgen.scripts.convert.launch import take_launch
from hpcgen.scripts.convert.set_up import take_set_up
from hpcgen.scripts.convert.writing import UNSET
from hpcgen.scripts.source import DIALECTS, Script
from hpcgen.shell.calls import starters_of
from hpcgen.spec.site import Site

_PROGRAMS = [program for dialect in DIALECTS.values() for program in dialect.programs]
_OF_ONE_SCHEDULER = re.compile(rf"(?<![\w.-])(?:{'|'.join(_PROGRAMS)})(?![\w.-])")
_SOURCE_FILE = r"(\$BASH_SOURCE\b|\$\{BASH_SOURCE(?:\[0\])?(?::?-)?\})"
_MAIN_GUARD = re.compile(rf'{_SOURCE_FILE}"? [!=]?= "?\$\{{?0\b|\$\{{?0\}}?"? [!=]?= "?{_SOURCE_FILE}')


def import_body(script: Script, reading: Reading, site: Site, *, set_up: bool, launcher: bool) -> Draft | None:
    """The flags say what is to become keys. None if the launcher cannot."""
    draft = Draft(script)
    shell = choose_interpreter(draft, reading)
    draft.keys |= {"shell": shell.line if shell.line != "/bin/bash" else None, "strict": False}
    if shell.options:
        draft.first_lines.append(f"set {shell.options}\n")
    if script.is_generated:
        _write_rest(draft)
        return None if launcher else draft
    renamed = _make_variables_portable(draft, reading) if is_shell([shell.program]) else {}
    if shell.is_batch_shell:
        if set_up:
            take_set_up(draft, reading, f"{shell.line} {shell.options}")
        _keep_top_level_meaning(draft)
    _keep_defaults_out(draft, reading)
    replaced = range(0)
    if launcher:
        # `launch` exists only in bash.
        if not shell.is_batch_shell or not (launch := take_launch(draft, reading, site)):
            return None
        replaced = range(launch.word.start, launch.program[0].start)
    elif is_shell([shell.program]):
        _keep_own_launch(draft)
    seen = _add_stand_ins(draft, reading, renamed)
    for found in (*SCHEDULER_VARIABLE.finditer(script.body.code), *_OF_ONE_SCHEDULER.finditer(script.body.code)):
        if found[0] not in seen and found.start() not in renamed and found.start() not in replaced:
            seen.add(found[0])
            draft.note(found.start(), f"`{found[0]}` stays, but only one scheduler has it", _portable_way(found[0]))
    _write_rest(draft)
    return draft


def _add_stand_ins(draft: Draft, reading: Reading, renamed: Container[int]) -> set[str]:
    """Sets the variables that the script still needs, and returns their names."""
    body, lines = draft.script.body, {}
    for name, (line, always) in reading.stand_ins.items():
        uses = (found.start() for found in re.finditer(rf"\b{name}\b", body.code) if found.start() not in renamed)
        first = next(uses, None)
        if first is not None and re.compile(rf"{name}=(?!.*{name})").match(body.code, first):  # the script's own
            first = None
        if first is not None and not always:
            message = f"not every scheduler sets ${name}, so `init` does"
            draft.note(first, message, "If you change the job's counts, change it too." * line[-1].isdigit())
        if first is not None or always:
            lines[name] = f"{line}\n"
    if lines:
        draft.keys["init"] = "".join([*lines.values(), draft.keys.get("init", "")])
    return set(lines)


def _portable_way(name: str) -> str:
    if name.endswith(("run", "launch", "sh")):
        return "To carry it over, set a `launcher` and write `launch PROGRAM` in its place."
    twin = "HPCGEN_HOSTS" if re.search("NODELIST|NODEFILE|_HOSTS|HOSTFILE", name) else PORTABLE_VARIABLES.get(name)
    return f"The nearest that a job has everywhere is ${twin}." if twin else ""


def _make_variables_portable(draft: Draft, reading: Reading) -> dict[int, str]:
    """Renames each variable whose twin has the very same value in this job, and returns where they were."""
    script = draft.script
    typed = {key for part in reading.parts if part.form == "keys" for key in part.keys}
    holds = {
        "HPCGEN_SUBMIT_DIR": True,
        "HPCGEN_JOB_ID": True,
        "HPCGEN_INDEX": "array" in typed,
        "HPCGEN_NODES": "nodes" in typed,
        "HPCGEN_JOB_NAME": "name" in typed,
        "HPCGEN_CPUS_PER_TASK": "cpus_per_task" in typed,
    }
    kept = {*script.constants.values, *reading.unlike_twins}
    # `read`, `unset` and `for` name a variable without expanding it, and renaming would miss them.
    kept |= {word.text for command in script.commands if command.program != "echo" for word in command.words}
    portable = {**script.scheduler.portable_variables, **reading.twins}
    twins = {name: twin for name, twin in portable.items() if holds.get(twin) and name not in kept}
    renamed = {found.start: found.name for found in script.body.references if found.name in twins}
    for start, name in renamed.items():
        draft.replace(start, start + len(name), twins[name])
    if renamed:
        pairs = (f"${name} became ${twins[name]}" for name in dict.fromkeys(renamed.values()))
        draft.note(min(renamed), ", ".join(pairs))
    return renamed


def _keep_defaults_out(draft: Draft, reading: Reading) -> None:
    """Keeps out what every rendered script exports. A module, a login shell or the submitter may have set it."""
    gpus = max((part.keys.get("gpus_per_node", 0) for part in reading.parts), default=0)
    for name in ("OMP_NUM_THREADS", "CUDA_DEVICE_ORDER") if gpus else ("OMP_NUM_THREADS",):
        if not any(f"env.{name}" in part.keys for part in reading.parts):
            draft.keys.setdefault(f"env.{name}", f"${name}")
    # torchrun would take it for its number of workers, also in a file that the script calls.
    if gpus > 1:
        draft.keys.setdefault("env.PET_NPROC_PER_NODE", UNSET)


def _keep_own_launch(draft: Draft) -> None:
    """The script's `launch` is a program, or comes from a file that it reads."""
    body = draft.script.body
    if calls_launch(body.text) or any(starters_of(body, "launch")):
        draft.first_lines.append("unset -f launch # not hpcgen's\n")


def _keep_top_level_meaning(draft: Draft) -> None:
    """The body runs in a function or is sourced, so `declare` is local and `return` works."""
    for found in _MAIN_GUARD.finditer(draft.script.body.code):
        if draft.script.body.line_at(found.start()) not in draft.script.body.quoted:
            draft.replace(*found.span(found.lastindex or 0), "$0")
            draft.note(found.start(), "BASH_SOURCE became $0, so that the test for being the main script still holds")
    has_trap = bool(draft.script.body.calls("trap"))
    for command in (one for one in draft.script.body.calls("declare", "typeset", "return") if not one.in_function):
        word = command.arguments[0]
        if word.text == "return":
            draft.replace(word.start, word.end, "false")
            draft.note(word.start, "`return` became `false`, so that it still fails outside a function")
        elif has_trap and not any(re.match(r"-\w*[gpfF]", one.text) for one in command.words):
            draft.replace(word.start, word.end, f"{word.text} -g")
            draft.note(word.start, f"`{word.text}` got -g, so that an EXIT trap still sees its variables")


def _write_rest(draft: Draft) -> None:
    script, body, directives = draft.script, draft.script.body, draft.script.header.lines
    if draft.start:
        first_line = body.line_at(draft.start - 1) + 1
    else:
        first_command = body.line_at(len(body.code) - len(body.code.lstrip())) + body.is_empty
        first_line = 1 + max((line for line in directives if line < first_command), default=script.text[:2] == "#!")
    draft.comments = _prose(script, first_line)
    offset = 0
    for number, line in enumerate(script.lines, 1):
        # In a here-document, a directive is also text.
        if number < first_line or (number in directives and number not in body.quoted):
            draft.replace(offset, offset + len(line) + 1, "")
        offset += len(line) + 1
    rest = re.sub(r"\A(?:[ \t]*\n)+", "", draft.text(0, len(script.text))).rstrip("\n")
    draft.keys["script"] = "".join([*draft.first_lines, rest if rest.strip() else "true", "\n"])


def _prose(script: Script, below: int) -> list[str]:
    """The comments above a line, except those next to a directive, which speak of its syntax."""
    lines = enumerate(map(str.strip, script.lines[: below - 1]), 1)
    paragraphs = (dict(run) for has_text, run in itertools.groupby(lines, key=lambda line: bool(line[1])) if has_text)
    texts = (text for paragraph in filter(script.header.lines.isdisjoint, paragraphs) for text in paragraph.values())
    return [text for text in texts if text[0] == "#" and text[:2] != "#!"]
