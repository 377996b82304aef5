"""Stand-ins for docker, podman, SingularityCE and srun with pyxis: `stand_in.py NAME ARGUMENT...`.

Each refuses the arguments that its manual does not allow, records them in runtime.json, and runs the program on the
host with the variables that it would have had inside. An image is a JSON file of the variables that it sets.
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ID_LIST = r"\d+(-\d+)?(,\d+(-\d+)?)*"


def matching(pattern):
    def check(text):
        if not re.fullmatch(pattern, text, re.DOTALL):
            raise argparse.ArgumentTypeError(f"{text!r} does not match {pattern}")
        return text

    return check


def mount(text):
    host, *_ = matching(r"/[^:,]*:/[^:,]*(:(ro|rw))?")(text).split(":")
    if not os.path.exists(host):
        raise argparse.ArgumentTypeError(f"{host} does not exist")
    return text


def gpu_request(text):
    """One CSV field, so a list without quotes of its own falls apart."""
    ((field,),) = csv.reader([text])
    return matching(r"device=[\w,-]+")(field).removeprefix("device=").split(",")


def record(options):
    Path("runtime.json").write_text(json.dumps(vars(options)))
    return json.loads(Path(options.image).read_text())


def docker(name, words):
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    parser.add_argument("verb", choices=["run"])
    parser.add_argument("--rm", action="store_true")
    parser.add_argument("--interactive", action="store_true")
    parser.add_argument("--ipc", choices=["host", "private"])
    parser.add_argument("--user", type=matching(r"\d+:\d+"))
    parser.add_argument("--ulimit", type=matching(r"\w+=-?\d+"))
    parser.add_argument(
        "--cpus", type=int, choices=range(1, int(subprocess.getoutput("getconf _NPROCESSORS_ONLN")) + 1)
    )
    parser.add_argument("--cpuset-cpus", type=matching(ID_LIST))
    parser.add_argument("--cpuset-mems", type=matching(ID_LIST))
    parser.add_argument("--memory", type=matching(r"\d+[bkmg]"))
    parser.add_argument("--volume", type=mount, action="append", default=[])
    parser.add_argument("--workdir", type=matching("/.*"))
    parser.add_argument("--env", type=matching(r"\w+(=.*)?"), action="append", default=[])
    parser.add_argument("--device", type=matching(r"/dev/\w+|nvidia\.com/gpu=[\w-]+"), action="append")
    parser.add_argument("--group-add", action="append")
    parser.add_argument("--entrypoint", required=True)
    if name == "docker":
        parser.add_argument("--gpus", type=gpu_request)
    else:
        parser.add_argument("--security-opt", choices=["label=disable"])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(words)
    places = [os.path.normpath(volume.split(":")[1]) for volume in options.volume]
    if len(set(places)) < len(places):
        parser.error("duplicate mount point")
    inside = record(options)
    for setting in options.env:
        variable, equals, value = setting.partition("=")
        inside[variable] = value if equals else os.environ[variable]
    # As under a daemon, the program is not in the client's session.
    command = [options.entrypoint, *options.command]
    stdin = None if options.interactive else subprocess.DEVNULL
    sys.exit(subprocess.call(command, env=inside, cwd=options.workdir, stdin=stdin, start_new_session=True))


def singularity(name, words):
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    parser.add_argument("verb", choices=["exec"])
    parser.add_argument("--nv", action="store_true")
    parser.add_argument("--rocm", action="store_true")
    parser.add_argument("--bind", type=mount, action="append")
    parser.add_argument("--pwd", type=matching("/.*"))
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(words)
    prefix = f"{name.upper()}ENV_"
    forced = {key.removeprefix(prefix): value for key, value in os.environ.items() if key.startswith(prefix)}
    if not os.environ.get(f"{name.upper()}_NO_EVAL"):
        forced = {key: subprocess.getoutput(f'echo "{value}"') for key, value in forced.items()}
    inside = os.environ | record(options) | forced
    os.chdir(options.pwd)
    os.execvpe(options.command[0], options.command, inside)


def srun(name, words):
    real = shutil.which(name, path=os.environ["PATH"].partition(":")[2])
    if words == ["--help"]:
        print("      --container-image=[USER@][REGISTRY#]IMAGE[:TAG]|PATH")
        return
    if not any(word.startswith("--container-") for word in words):
        os.execv(real, [real, *words])
    first = next(index for index, word in enumerate(words) if not word.startswith("-"))
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    parser.add_argument("--container-image", dest="image", required=True)
    parser.add_argument("--container-mounts", type=lambda text: list(map(mount, text.split(","))))
    parser.add_argument("--container-workdir", type=matching("/.*"))
    parser.add_argument("--container-env", type=matching(r"\w+(,\w+)*"), default="")
    options, others = parser.parse_known_args(words[:first])
    winning = [
        f"{key}={value}" for key, value in record(options).items() if key not in options.container_env.split(",")
    ]
    os.execv(real, [real, *others, "env", "-C", options.container_workdir, *winning, *words[first:]])


if __name__ == "__main__":
    runtimes = {"docker": docker, "podman": docker, "singularity": singularity, "apptainer": singularity, "srun": srun}
    runtimes[sys.argv[1]](sys.argv[1], sys.argv[2:])
