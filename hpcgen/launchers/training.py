"""PyTorch's launchers. Each runs once on every node, with no ssh, and starts the wrapper as its worker."""

from __future__ import annotations

from hpcgen.launchers.base import WRAPPER, BaseLauncher, user_arguments
from hpcgen.launchers.direct import rendezvous
from hpcgen.model import Code, Counts, Plan, Wiring
from hpcgen.schedulers.common import PACK
from hpcgen.shell import quoting
from hpcgen.spec.job import Visible

_ROLL = Code(("hpcgen_open_roll",), ("workers", "processes"))
_NODE_RANK = '"$hpcgen_node_rank"'
_UNBUFFERED = "export PYTHONUNBUFFERED=${PYTHONUNBUFFERED-1} # as when the launcher starts Python itself"


class PerNode(BaseLauncher):
    visible: Visible = "all"
    per_node = True
    meets_at_port = True
    reports_truly = True
    """Whether its status is 0 only if that of every worker was."""

    def wire(self, plan: Plan, counts: Counts, *options: str) -> Wiring:
        preparation, words = self.command(plan, counts)
        start = [
            "hpcgen_run_workers",
            "0" if self.reports_truly else counts.per_node,
            quoting.quote(plan.program(self.name)),
        ]
        line = quoting.statement([*start, *words, *user_arguments(plan), *WRAPPER])
        on_node = Code.join(_UNBUFFERED, preparation, _ROLL, PACK, line)
        return Wiring("RANK", "LOCAL_RANK", on_node=on_node, before=rendezvous(plan), in_rank=Code(self.in_rank(plan)))

    def in_rank(self, plan: Plan) -> tuple[str, ...]:
        """What mends the launcher's variables in each worker."""
        raise NotImplementedError

    def command(self, plan: Plan, counts: Counts) -> tuple[Code, list[str]]:
        """What must run first, and the launcher's options."""
        raise NotImplementedError


def _rendezvous_timeout(plan: Plan) -> list[str]:
    seconds = plan.job.timeouts.rendezvous
    return [f"--rdzv_conf=timeout={seconds}"] if seconds else []


class Torchrun(PerNode):
    """With a static rendezvous: under c10d, jobs that meet on one port share a server and fail when its owner ends."""

    name = "torchrun"
    allows_uneven_nodes = True
    takes_rendezvous_timeout = True
    own_options = """--nproc-per-node --nnodes --node-rank --master-addr --master-port --standalone --rdzv-endpoint
        --rdzv-backend -m --module --run-path --virtual-local-rank --numa-binding"""

    def in_rank(self, plan: Plan) -> tuple[str, ...]:
        return ("HPCGEN_SIZE=$WORLD_SIZE # hosts with different CPU limits have different numbers of workers",)

    def command(self, plan: Plan, counts: Counts) -> tuple[Code, list[str]]:
        return Code(), [
            f"--nnodes={counts.nodes}",
            f"--nproc_per_node={counts.per_node}",
            f"--node_rank={_NODE_RANK}",
            '--master_addr="$MASTER_ADDR"',
            '--master_port="$MASTER_PORT"',
            *_rendezvous_timeout(plan),
            "--no_python",
        ]


class DeepSpeed(PerNode):
    name = "deepspeed"
    reports_truly = False
    own_options = """-H --hostfile -i --include -e --exclude --num-gpus --num-accelerators --num-nodes --node-rank
        --master-addr --master-port --launcher --module --bind-cores-to-rank"""

    def in_rank(self, plan: Plan) -> tuple[str, ...]:
        return "hpcgen_undo_deepspeed_list", "export LOCAL_WORLD_SIZE=$HPCGEN_LOCAL_SIZE"

    def command(self, plan: Plan, counts: Counts) -> tuple[Code, list[str]]:
        return Code(("hpcgen_open_hostfile",), ("deepspeed",)), [
            "--hostfile=/dev/fd/8",
            "--no_ssh",
            f"--node_rank={_NODE_RANK}",
            '--master_addr="$MASTER_ADDR"',
            '--master_port="$MASTER_PORT"',
            "--no_python",
            "--no_local_rank",
        ]


class Accelerate(PerNode):
    name = "accelerate"
    takes_rendezvous_timeout = True
    own_options = """--num-processes --num-machines --machine-rank --main-process-ip --main-process-port --gpu-ids
        --multi-gpu --cpu --rdzv-backend -m --module --enable-cpu-affinity --deepspeed-multinode-launcher"""

    def in_rank(self, plan: Plan) -> tuple[str, ...]:
        if "ACCELERATE_USE_CPU" in plan.job.env:
            return ()
        use_cpu = "false" if plan.request.gpus_per_node else "true"
        return (f"export ACCELERATE_USE_CPU={use_cpu} # whatever a saved configuration says",)

    def command(self, plan: Plan, counts: Counts) -> tuple[Code, list[str]]:
        mode = quoting.statement(["hpcgen_choose_accelerate_mode", *user_arguments(plan)])
        return Code((mode,), ("accelerate",)), [
            "launch",
            '"${hpcgen_mode[@]}"',
            f"--num_machines={counts.nodes}",
            f"--num_processes={counts.total}",
            f"--machine_rank={_NODE_RANK}",
            '--main_process_ip="$MASTER_ADDR"',
            '--main_process_port="$MASTER_PORT"',
            "--rdzv_backend=static",
            *_rendezvous_timeout(plan),
            # A saved configuration would otherwise overwrite the GPU list, or reach for ssh.
            "--gpu_ids=all",
            "--deepspeed_multinode_launcher=standard",
            "--no_python",
        ]
