"""Shell that prints what Slurm's commands would, for what the lab's Slurm cannot be made to say."""

import shlex


def row(*fields):
    return f"printf '%s\\037' {shlex.join(map(str, fields))}; echo"


def queued(
    id, state, exit_code="0", *, name="job", number="9", folder="/home/me", output="%x-%4j.out", error="N/A", restarts=0
):
    return row(
        id, number, name, state, "None", exit_code, "gpu", "n1", "n1", "me", folder, output, error, 0, "0:01", restarts
    )


def in_turn(*answers):
    cases = "".join(f"{number}) {answer};; " for number, answer in enumerate(answers, 1))
    return f"echo >> calls; case $(wc -l < calls) in {cases}esac"
