"""The variables that PBS and its cgroups hook give a process."""

import uuid

from .site import USER

AUX = "/var/spool/pbs/aux"


def job_variables(job, shares, host, home):
    """Those of the script and of every task. They beat what -v and -V sent."""
    request, hosts = job.request, list(dict.fromkeys(share.host for share in shares))
    chunk = next(share.chunk for share in shares if share.host == host)
    threads = str(chunk.ompthreads if chunk.mpiprocs else 0)
    variables = {"PATH": "/bin:/usr/bin"} | request.variables
    variables |= {
        "ENVIRONMENT": "BATCH",
        "HOME": str(home),
        "NCPUS": threads,
        "OMP_NUM_THREADS": threads,
        "PBS_ENVIRONMENT": "PBS_BATCH",
        "PBS_JOBCOOKIE": uuid.uuid5(uuid.NAMESPACE_URL, f"{home}/{job.id}").hex.upper(),
        "PBS_JOBDIR": str(home),
        "PBS_JOBID": job.id,
        "PBS_JOBNAME": request.name,
        "PBS_MOMPORT": "15003",
        "PBS_NODEFILE": f"{AUX}/{job.id}",
        "PBS_NODENUM": str(hosts.index(host)),
        "PBS_QUEUE": request.queue,
        "TMPDIR": tmpdir(job),
    }
    if account := request.attributes.get("Account_Name"):
        variables["PBS_ACCOUNT"] = account
    return variables


def script_variables(job, shell):
    """Those that the script has and tasks lack."""
    variables = {"LOGNAME": USER, "USER": USER, "SHELL": shell}
    if job.array:
        variables |= {"PBS_ARRAY_ID": job.array.id, "PBS_ARRAY_INDEX": str(job.index)}
    return variables


def hook_variables(shares, host, site):
    if not site.hook:
        return {}
    numbers = [gpu for share in shares if share.host == host for gpu in share.gpus]
    names = [site.gpus(host)[number] if site.hook == "uuids" else str(number) for number in numbers]
    return {"CUDA_VISIBLE_DEVICES": ",".join(names)} | ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"} if names else {})


def tmpdir(job):
    return f"/var/tmp/pbs.{job.id}"
