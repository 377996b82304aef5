"""Which lines of a script sbatch obeys."""

import re
from collections.abc import Container, Sequence

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers.reading import Dialect, Options
from hpcgen.schedulers.slurm import DESCRIPTOR, meaning, options
from hpcgen.schedulers.slurm.manual import MANUAL, ONLY_ON_COMMAND_LINE
from hpcgen.schedulers.stated import Findings, Header

_DIRECTIVE = re.compile(r"[ \t]*#SBATCH")
# sbatch needs no space after either word.
_OBEYED = re.compile(r"#(?:SBATCH|SLURM)(.*)")
_DISABLED = re.compile(r"[ \t]*#[ \t]+SBATCH[ \t]+-")
_TRANSLATED = re.compile(r"#(BSUB|PBS)[ \t]+-")
_NEXT_COMPONENT = re.compile(r"\s*(?:hetjob|packjob)\b", re.IGNORECASE)
_ONE_DASH = re.compile(r"\s*(-[a-z][a-z-]{2,})(?:[=\s]|$)")
_REMOVED = {"--workdir": "--chdir", "--share": "--oversubscribe", "--memory": "--mem", "--walltime": "--time"}
_REMOVED |= {"--name": "--job-name", "--queue": "--partition"}
# Options of old releases and common plug-ins that are near a known one without being a slip.
_ELSEWHERE = ("--mem_bind", "--cpu_bind", "--cpu-bind", "--gpu-mps", "--container-image", "--container-name")


def read(lines: Sequence[str], quoted: Container[int], findings: Findings) -> Header:
    header = Header(findings)
    first_command = 0
    translated = None
    for number, line in enumerate(lines, 1):
        if not first_command and (found := _OBEYED.match(line)):
            if _NEXT_COMPONENT.match(found[1]):
                header.heterogeneous = True
                header.lines.add(number)
            else:
                header.add(number, found[1], _split)
        elif not first_command and line.strip() and not line.lstrip().startswith("#"):
            first_command = number
        elif "#" in line:
            translated = translated or (_TRANSLATED.match(line) and number)
            if number not in quoted:
                _report_if_ignored(line, number, first_command, findings)
    if not header.heterogeneous:
        header.settle_repeats(adding_up={"--mail-type"})
    header.report_unknown("sbatch", options.KNOWN, _REMOVED | dict.fromkeys(_ELSEWHERE), "--help")
    header.hold_to(MANUAL)
    if (gres := header.get("--gres")) and "--gres" not in header.unreadable and re.search("=|,$", gres.text):
        findings.note("bad-value", gres.line, f"Slurm before 23.11 refuses `{gres}`", "Write it like `gpu:2,nvme:1`.")
    if translated and not header.get("--ignore-pbs"):
        message = "sbatch also obeys #BSUB and #PBS lines, wherever they are; they may override the header or fail it"
        findings.note("foreign-directive", translated, message, "Remove them, or add `#SBATCH --ignore-pbs`.")
    return header


def _split(text: str) -> list[Directive]:
    if (word := _ONE_DASH.match(text)) and f"-{word[1]}" in options.KNOWN:
        raise BadValue(f"sbatch reads `{word[1]}` as `{word[1][:2]} {word[1][2:]}`", f"Write `-{word[1]}`.")
    # A last backslash continues nothing, but sbatch lets it pass.
    found = options.split(text.rstrip().removesuffix(" \\"))
    for directive in found:
        if directive.value is not None and directive.option in options.FLAGS:
            raise BadValue(f"`{directive.option}` takes no value, so the job is refused", "Remove the value.")
    return found


def _report_if_ignored(line: str, number: int, first_command: int, findings: Findings) -> None:
    if _DIRECTIVE.match(line) and first_command:
        message = f"sbatch stops reading at the command on line {first_command}, so it ignores this directive"
        findings.error("dead-directive", number, message, f"Move it above line {first_command}.")
    elif _DIRECTIVE.match(line):
        findings.error("dead-directive", number, "sbatch ignores an indented directive", "Start it in column 1.")
    elif _DISABLED.match(line):
        remedy = "Write `#SBATCH` to use it, or `##SBATCH` to show that it is off."
        findings.note("spaced-directive", number, "with a space after `#`, sbatch ignores this line", remedy)


DIALECT = Dialect(
    scheduler=DESCRIPTOR,
    directive=_DIRECTIVE,
    read=read,
    interpret=meaning.interpret,
    options=Options(
        name=["--job-name"],
        nodes=["--nodes"],
        tasks=["--ntasks", "--ntasks-per-node"],
        cpus=["--cpus-per-task"],
        environment=["--export"],
        warning=["--signal"],
        remarks=["--comment"],
        free_text=["--job-name", "--output", "--error", "--mail-user", "--comment"],
        expanded=["--wrap"],
    ),
    programs=["srun", "scontrol", "sbatch"],
    task_counts=["SLURM_NTASKS", "SLURM_NPROCS"],
    default_shell=None,
    without_log_folder="Slurm before 23.02 fails the job",
    element_token=("%[0-9]*[ajJ]", "%a"),
    job_name=lambda file: file,
    implied={
        ("--kill-on-invalid-dep", "yes"): "after.",
        **{(option, None): "" for option in ("--ignore-pbs", *ONLY_ON_COMMAND_LINE)},
    },
    additions=meaning.additions,
    check_site=meaning.check_site,
    suffixes=["slurm", "sbatch"],
)
