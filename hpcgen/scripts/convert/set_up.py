"""A script's leading module, activation and export lines as job keys."""

import re
from typing import Any

from hpcgen.errors import BadValue
from hpcgen.resolve.shell_text import PORTABLE_VARIABLES
from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.convert.draft import Draft, as_value
from hpcgen.shell import quoting
from hpcgen.shell.commands import Command
from hpcgen.spec.variables import WITH_DEFAULT, variable_name

MAX_LINES = 200

# The order in which a job runs them.
_STAGE_OF = {"init": 0, "modules": 1, "conda": 2, "venv": 2, "env": 3}
_PREPARES = re.compile(
    r"module (?:--force )?(?:purge|reset)|module use \S+|(?:source|\.) \S*/etc/profile\.d/(?:conda|modules)\.sh\S?"
    r'|eval "\$\(\S*conda shell\.bash hook\)"'
)
_STRICT_MODE = re.compile(r"set(?: -[eu]+| -[eu]*o (?:errexit|nounset|pipefail))+")
_STOPS_AT_UNSET = re.compile(r" -[a-z]*u|nounset")
_SET_BY_SCRIPT = frozenset({*WITH_DEFAULT, "PET_NPROC_PER_NODE"})
_SURELY_SET = ("HOME", "USER", "PWD", "PATH", *PORTABLE_VARIABLES.values())
_TO_SUBMISSION_FOLDER = re.compile(r'cd "?\$\{?HPCGEN_SUBMIT_DIR\}?"?')
_NEEDS_FOLDER = re.compile(
    r"""\bPWD\b|^(?:module use|source|\.|(?:conda|source) activate) ["']?[\w.][^\s/]*/|^module use ["']?[\w.]"""
)
_MODULE_NAME = re.compile(r"\w[\w./+@-]*")


def take_set_up(draft: Draft, reading: Reading, shell_options: str) -> None:
    """Takes lines for as long as they come in the order in which the keys run."""
    keys: dict[str, Any] = {}
    settings: list[str] = []
    stage, first_load = 0, None
    # The keys run where the job was submitted, before it goes to its `workdir`.
    moves = reading.starts_elsewhere and any("workdir" in part.keys for part in reading.parts)
    for command in draft.script.body.commands[:MAX_LINES]:
        if command.start < draft.start:
            continue
        if not (end := draft.end_if_next(command)):
            break
        words = [draft.word(word) for word in command.words]
        if not keys and _STRICT_MODE.fullmatch(line := " ".join(words)):
            settings.append(f"{line}\n")
            draft.start = end
            continue
        if reading.starts_elsewhere and not moves and _TO_SUBMISSION_FOLDER.fullmatch(" ".join(words)):
            draft.start = end
            continue
        if not (found := _as_key(words)) or (moves and _NEEDS_FOLDER.search(" ".join(words))):
            break
        key, value = found
        if _reads_a_default(command, keys) or _must_stay(key, draft, " ".join([shell_options, *settings])):
            break
        new_stage = _STAGE_OF[key.partition(".")[0]]
        if new_stage < stage or new_stage == stage == _STAGE_OF["conda"] or (key in keys and key.startswith("env.")):
            break
        if key.startswith("env."):
            assigned = (name.removeprefix("env.") for name in (*keys, key) if name.startswith("env."))
            value = quoting.make_optional(value, unless={*_SURELY_SET, *assigned})
        keys[key] = keys[key] + value if key in keys else value
        stage, draft.start = new_stage, end
        if first_load is None and key in ("modules", "conda", "venv"):
            first_load = command.start
    if first_load is not None:
        message = "modules and environments that became keys now stop the job if they fail to load"
        draft.note(first_load, message, "Remove any that the script has been doing without.")
    if stage:
        draft.keys |= keys
        draft.first_lines += settings
    else:
        draft.start = 0


def _must_stay(key: str, draft: Draft, shell_options: str) -> bool:
    """`env` would let an unset variable pass, and `conda` leaves no environment to go back to."""
    if key.startswith("env."):
        return bool(_STOPS_AT_UNSET.search(shell_options))
    return key == "conda" and "deactivate" in draft.script.body.code


def _reads_a_default(command: Command, keys: dict[str, Any]) -> bool:
    """In `env`, it could get hpcgen's value for the variable."""
    names = {variable.name for word in command.words for variable in word.variables}
    return any(f"env.{name}" not in keys for name in names & _SET_BY_SCRIPT)


def _as_key(words: list[str]) -> tuple[str, Any] | None:
    if _PREPARES.fullmatch(line := " ".join(words)):
        return "init", f"{line}\n"
    match words:
        case ["module", "load" | "add", *names] if names and all(map(_MODULE_NAME.fullmatch, names)):
            return "modules", names
        case ["conda" | "source", "activate", word] if (name := as_value(word)) and name[0] != "-":
            return "conda", name
        case ["source" | ".", word] if (path := as_value(word)) and path.endswith("/bin/activate"):
            # An installation of conda has such a file too, and is no virtual environment.
            if not re.search("conda|forge|mamba", path, re.IGNORECASE):
                return "venv", path.removesuffix("/bin/activate") or "/"
        case ["export", word] if not re.search("VISIBLE_DEVICES|CUDA_MPS", word):
            name, _, text = word.partition("=")
            try:
                return (f"env.{variable_name(name)}", value) if (value := as_value(text)) else None
            except BadValue:
                return None
    return None
