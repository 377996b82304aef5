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
_ENDLESS = re.compile(r"while (?:true|:|\[+ 1 \]+)(?![^\s;])")
_ASKS_FOR_A_JOB = re.compile(rf"(?i)\bif .{{0,200}}(?:{JOB_ID}|scheduler)")
_PIPED_GROUP = re.compile(r"(?:^|[;&])[ \t]*(?:[)}]|done|fi)[ \t]*(?:2>&1[ \t]*)?\|(?!\|)", re.MULTILINE)
# These are meant to end with the job.
_SERVES = re.compile(r"(?i)\b(?:ray|dask|ipengine|redis|spark|nvidia-smi|sleep)|serve|worker|daemon|monitor|agent")
_INTERPRETER = re.compile(r"python|sh$|julia|Rscript")


def check_waits(script: Script, calls: Sequence[Call]) -> None:
    if not script.body.backgrounds or any(re.match(r"trap .*\bwait\b", call.text) for call in calls):
        return
    steps = find_steps(script.body, calls)
    last = max((index for index, step in enumerate(steps) if _is_background_work(step)), default=None)
    if last is None or _may_be_outside_a_job(script, steps[last].call):
        return
    step = steps[last]
    if any(_ENDLESS.match(loop.head) for loop in step.loops):
        return
    # What reads a group's output waits for all that hold the pipe.
    if step.call.command.nested and _PIPED_GROUP.search(script.body.code, step.call.command.start):
        return
    slow = [later for later in steps[last + 1 :] if _takes_time(later, step)]
    if not slow:
        message = "the script ends without waiting for this, and the end of the job cuts it off"
        # Without cgroups, a scheduler may lose track of a plain program, which then runs on outside the job.
        mild = not script.use.launches
        script.findings.error("no-wait", step.call.line, message, "Add `wait` after the last `&`.", mild=mild)
    elif all(_waits_in_another_shell(one, step) for one in slow) and "lastpipe" not in script.body.code:
        message = "a loop after `|` runs in a shell of its own, so `wait` returns at once and the job cuts this off"
        script.findings.error("no-wait", step.call.line, message, "Feed the loop with `done < <(COMMAND)`.")
    elif left := _left_running(steps):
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
