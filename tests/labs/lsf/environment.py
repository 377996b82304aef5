"""The variables that jobs and their tasks are given."""

import re

from .site import Refusal

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
_HOST_VARIABLE = re.compile(r"(CUDA_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|CUDA_MPS_PIPE_DIRECTORY)(\d*|_ORIG)")
_ENV_ITEM = re.compile(r"\s*(~?)(\w+)(?:=(?:'([^']*)'|([^,']*)))?\s*(?:,|\Z)")


def login_variables(submitter, site):
    kept = {name: submitter[name] for name in ("HOME", "USER", "LOGNAME", "SHELL") if name in submitter}
    return kept | {"PATH": site.login_path}


def submitted_variables(options, submitter, site):
    """What -env and -L let through."""
    text = options.get("-env", "all")
    items = _ENV_ITEM.findall(text)
    if not items or _ENV_ITEM.sub("", text):
        raise Refusal(f"{text}: Bad argument for option -env")
    variables = login_variables(submitter, site)
    if items[0][1] == "all" and "-L" not in options:
        variables |= {name: value for name, value in submitter.items() if not name.startswith("LSB_SUB_")}
    for excluded, name, quoted, plain in items[items[0][1] in ("all", "none") :]:
        if name in ("all", "none"):
            raise Refusal(f"{name} must come first in -env")
        if excluded:
            variables.pop(name, None)
        elif quoted or plain:
            variables[name] = re.sub(r"\$(\w+)", lambda found: submitter.get(found[1], ""), quoted or plain.strip())
        elif name in submitter:
            variables[name] = submitter[name]
    return variables


def identity_variables(element):
    return {"LSB_JOBID": str(element.job.id), "LSB_JOBINDEX": str(element.index)}


def job_variables(element, site):
    """The batch script's environment. Writes the host files that it names."""
    job, shares = element.job, element.shares
    slots = [host for host, share in shares.items() for _ in range(share.slots)]
    hostfile, affinity = element.spool("hostfile"), element.spool("hostAffinityFile")
    hostfile.write_text("".join(f"{host}\n" for host in slots))
    affinity.write_text("".join(_affinity_lines(job.request, shares)))
    variables = job.environment | identity_variables(element)
    variables |= {
        "LSB_JOBNAME": element.name,
        "LSB_BATCH_JID": element.label,
        "LSB_QUEUE": job.request.queue,
        "LSB_HOSTS": " ".join(slots),
        "LSB_MCPU_HOSTS": "".join(f"{host} {share.slots} " for host, share in shares.items()),
        "LSB_DJOB_HOSTFILE": str(hostfile),
        "LSB_DJOB_RANKFILE": str(hostfile),
        "LSB_DJOB_NUMPROC": str(len(slots)),
        "LSB_AFFINITY_HOSTFILE": str(affinity),
        "LSB_EFFECTIVE_RSRCREQ": effective_requirement(job.request),
        "LS_SUBCWD": job.folder,
    }
    if len(variables["LSB_HOSTS"]) > 4096:
        del variables["LSB_HOSTS"]
    if job.request.indices:
        variables["LSB_JOBINDEX_END"] = str(max(job.request.indices))
    for name, value in (("LSB_OUTPUTFILE", element.output), ("LSB_ERRORFILE", element.error)):
        if value:
            variables[name] = value
    # Where LSF sets no GPU variable, a stale one of the submitter's stays.
    return variables | host_variables(element, slots[0], site)


def effective_requirement(request):
    sections = {"select": "type == local", "order": "r15s:pg"} | request.sections
    return "".join(f"{name}[{text}] " for name, text in sections.items())


def _affinity_lines(request, shares):
    width = request.cores_per_task
    for host, share in shares.items() if "affinity" in request.sections else ():
        for first in range(0, share.cores, width):
            yield f"{host} {','.join(map(str, range(first, first + width)))}\n"


def without_host_variables(variables):
    return {name: value for name, value in variables.items() if not _HOST_VARIABLE.fullmatch(name)}


def host_variables(element, name, site):
    """The job's GPUs on one host."""
    request, share = element.job.request, element.shares[name]
    if not share.gpus:
        return {}
    host, variables = site.hosts[name], {}
    mps, *modifiers = request.gpu.get("mps", "no").split(",")
    pipe = f"/tmp/.lsf_mps.{element.job.id}.{element.index}.{name}"
    if mps == "yes":
        variables["CUDA_MPS_PIPE_DIRECTORY"] = pipe
    elif mps != "no":
        daemons = len(share.gpus if mps == "per_gpu" else {host.socket_of(gpu) for gpu in share.gpus})
        # They are numbered by task, and each names the daemon of that task's GPU.
        for task in range(share.slots):
            variables[f"CUDA_MPS_PIPE_DIRECTORY{task + 1}"] = f"{pipe}.{task * daemons // share.slots + 1}"
    if host.gpu_variable == "unset" or (variables and ("nocvd" in modifiers or not site.mps_keeps_gpu_variable)):
        return variables
    if host.gpu_variable != "list":
        return variables | {GPU_VARIABLE: "" if host.gpu_variable == "empty" else host.gpu_variable}
    gpus = [str(number) for number in range(len(share.gpus))] if site.renumber_gpus else share.gpus
    variable = "GPU_DEVICE_ORDINAL" if request.gpu.get("gvendor") == "amd" else GPU_VARIABLE
    variables |= {variable: ",".join(gpus), f"{GPU_VARIABLE}_ORIG": ",".join(share.gpus)}
    count, per = request.gpu_count
    for task in range(share.slots):
        own = gpus[task * count : (task + 1) * count] if per == "slot" else gpus
        variables[f"{variable}{task + 1}"] = ",".join(own)
    return variables
