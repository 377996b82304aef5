"""Work in the background that the end of the script cuts off."""

import re
from collections.abc import Sequence

from hpcgen.resolve.shell_text import JOB_ID
from hpcgen.scripts.lint.calls import Call
from hpcgen.scripts.lint.steps import Step, find_steps
from hpcgen.scripts.source import Script

_IS_QUICK = re.compile(
    r"(?:\S*/)?(?:echo|printf|date|hostname|pwd|cd|pushd|popd|set|unset|export|let|shift|true|:|test|\[|exit|return"
    r"|break|continue|read|disown|jobs|ls|cat|tee|cp|mv|rm|mkdir|touch|seq|expr|basename|dirname|module|deactivate"
    r"|conda deactivate|sacct|sstat|seff|scontrol show|sleep (?:[1-5]?[0-9]|60)(?:\.[0-9]+)?s?)(?: |$)"
)
_SETTLES = re.compile(r"(?:builtin )?(?:wait|jswait|fg|kill|pkill|killall|jskill|scancel|sleep)(?: |$)")
_WAITS_FOR_ONE = ("wait $!", "wait ${!}", "wait -n")
_WAITS = re.compile(r"wait(?: |$)")
_DISOWNS = re.compile(r"disown(?: -a| \$!)?$")
_ENDLESS = re.compile(r"while (?:true|:|\[+ 1 \]+)(?![^\s;])")
_ASKS_FOR_A_JOB = re.compile(rf"(?i)\bif .{{0,200}}(?:{JOB_ID}|scheduler)")
_PIPED_GROUP = re.compile(r"(?:^|[;&])[ \t]*(?:[)}]|done|fi)[ \t]*(?:2>&1[ \t]*)?\|(?!\|)", re.MULTILINE)
# These are meant to end with the job.
_SERVES = re.compile(r"(?i)\b(?:ray|dask|ipengine|redis|spark|nvidia-smi|sleep)|serve|worker|daemon|monitor|agent")
_INTERPRETER = re.compile(r"python|sh$|julia|Rscript")


def check_waits(script: Script, calls: Sequence[Call]) -> None:
    if any(re.match(r"trap .*\b(?:js)?wait\b", call.text) for call in calls):
        return
    if script.body.backgrounds or any(map(_is_immediate, calls)):
        steps = find_steps(script.body, calls)
        _check_immediate(script, steps)
        _check_ampersands(script, steps)


def _is_immediate(call: Call) -> bool:
    launch = call.launch
    return launch is not None and launch.launcher == "jsrun" and launch.option("-i", "--immediate") is not None


def _check_immediate(script: Script, steps: Sequence[Step]) -> None:
    last = max((index for index, step in enumerate(steps) if _is_immediate(step.call)), default=None)
    if last is None:
        return
    if not any(_takes_time(one, steps[last]) and not _WAITS.match(one.call.text) for one in steps[last + 1 :]):
        message = "this jsrun returns at once, and the end of the job cuts its tasks off"
        script.findings.error("no-wait", steps[last].call.line, message, "Add `jswait all` after the last one.")


def _check_ampersands(script: Script, steps: Sequence[Step]) -> None:
    last = max((index for index, step in enumerate(steps) if _is_background_work(step)), default=None)
    if last is None or _may_be_outside_a_job(script, steps[last].call):
        return
    step = steps[last]
    if any(_ENDLESS.match(loop.head) for loop in step.loops):
        return
    # What reads a group's output waits for all that hold the pipe.
    if step.call.command.nested and _PIPED_GROUP.search(script.body.code, step.call.command.start):
        return
    if _reads_a_fifo(script, steps[last + 1 :]):
        return
    slow = [later for later in steps[last + 1 :] if _takes_time(later, step)]
    vain = _vain_waits(steps, last)
    if not slow:
        message = "the script ends without waiting for this, and the end of the job cuts it off"
        # Without cgroups, a scheduler may lose track of a plain program, which then runs on outside the job.
        mild = not script.use.launches
        script.findings.error("no-wait", step.call.line, message, "Add `wait` after the last `&`.", mild=mild)
    elif all(_waits_in_another_shell(one, step) for one in slow) and "lastpipe" not in script.body.code:
        message = "a loop after `|` runs in a shell of its own, so `wait` returns at once and the job cuts this off"
        script.findings.error("no-wait", step.call.line, message, "Feed the loop with `done < <(COMMAND)`.")
    elif len(vain) == len(slow):
        message = "`wait` knows only its own shell's jobs, and none that is disowned, so the job's end cuts this off"
        remedy = "Keep the `&` and the `wait` out of parentheses and pipes, with no `disown`."
        script.findings.error("no-wait", step.call.line, message, remedy, mild=not script.use.launches)
    elif left := _left_running([one for index, one in enumerate(steps) if index not in vain]):
        message = "nothing waits for this launch, so it is cut off if the rest of the script ends first"
        script.findings.note("no-wait", left.call.line, message, "Add a plain `wait` after the last `&`.")


def _is_background_work(step: Step) -> bool:
    is_chore = step.call.command.after == "&" and _IS_QUICK.match(step.call.text)
    return step.is_ampersand and not is_chore


def _may_be_outside_a_job(script: Script, call: Call) -> bool:
    """As in the branch of a script for runs without a scheduler."""
    condition = "\n".join(script.lines[max(0, call.line - 6) : call.line])
    return call.command.nested and bool(_ASKS_FOR_A_JOB.search(condition))


def _takes_time(step: Step, started: Step) -> bool:
    own_loops = [loop for loop in step.loops if loop not in started.loops]
    polls = own_loops and (step.call.text.startswith("sleep ") or not own_loops[-1].head.startswith("for"))
    return bool(polls) or not _IS_QUICK.match(step.call.text)


def _waits_in_another_shell(step: Step, started: Step) -> bool:
    return step.call.text == "wait" and any(loop.is_piped and loop not in step.loops for loop in started.loops)


def _reads_a_fifo(script: Script, steps: Sequence[Step]) -> bool:
    """The reader ends only when the writer has."""
    fifos = {word.text.strip('"') for one in script.body.calls("mkfifo") for word in one.arguments[1:]}
    readers = (step.call.command for step in steps if step.call.command.program in ("cat", "tee", "read"))
    return any(word.text.strip('"') in fifos for one in readers if one.after != "&" for word in one.all_words)


def _vain_waits(steps: Sequence[Step], last: int) -> set[int]:
    """The places of the waits that cannot see what the last `&` started."""
    started = steps[last]
    # A monitor is detached on purpose, so that `wait` is for the rest.
    is_main_work = started.call.launch and not _SERVES.search(started.call.text)
    if not is_main_work and any(_is_background_work(one) and not one.subshells for one in steps[:last]):
        return set()
    vain, is_disowned = set(), False
    for index, step in enumerate(steps[last + 1 :], last + 1):
        is_disowned = is_disowned or bool(_DISOWNS.match(step.call.text))
        is_piped = not {step.call.command.before, step.call.command.after}.isdisjoint(("|", "|&"))
        if _WAITS.match(step.call.text) and (is_disowned or is_piped or step.subshells != started.subshells):
            vain.add(index)
    return vain


def _left_running(steps: Sequence[Step]) -> Step | None:
    """One of several like launches, of which the script waits for one at most. A single one may be a server."""
    launches: list[Step] = []
    for step in steps:
        text = step.call.text
        is_partial = not step.loops and (text in _WAITS_FOR_ONE or _IS_QUICK.match(text))
        if _SETTLES.match(text) and not is_partial and not _paces(step, launches):
            launches.clear()
        elif step.call.launch and not _SERVES.search(text):
            launches.append(step)
    last_run = {_program(step.call): step.call for step in launches}
    running = (step for step in launches if step.is_ampersand)
    return next((step for step in running if step.loops or last_run[_program(step.call)] is not step.call), None)


def _paces(step: Step, launches: Sequence[Step]) -> bool:
    """Whether it is a short sleep between the launches of a loop."""
    return bool(launches and step.loops == launches[-1].loops and _IS_QUICK.match(step.call.text))


def _program(call: Call) -> tuple[str, ...]:
    """Its name, and for an interpreter also the first argument that is no option."""
    words = tuple(word.text for word in call.launch.program if word.text[0] != "-") if call.launch else ()
    return words[: 2 if words and _INTERPRETER.search(words[0]) else 1]
