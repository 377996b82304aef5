"""Fits a small network with DistributedDataParallel: on GPUs with NCCL, or else on CPUs with gloo.

The launcher's variables say who each worker is and where they meet, so the script has no rendezvous code.
"""

import argparse
import gc
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

BATCH = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=50)
    steps = parser.parse_args().steps

    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    else:
        device = torch.device("cpu")
    # Without a launcher, as in one-gpu.yaml, it is a world of one.
    alone = {} if "RANK" in os.environ else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", **alone)

    # Each worker draws its own data. DistributedDataParallel gives them all the weights of rank 0.
    torch.manual_seed(dist.get_rank())
    model = DistributedDataParallel(nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1)).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    losses = torch.zeros(steps, device=device)
    for step in range(steps):
        inputs = torch.randn(BATCH, 8, device=device)
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses[step] = loss.detach()

    samples = torch.tensor(steps * BATCH, device=device)
    dist.all_reduce(samples)
    if dist.get_rank() == 0:
        print(f"trained on {samples.item()} samples: loss {losses[0]:.3f} -> {losses[-1]:.3f}")

    # The model holds on to the process group. If gloo's threads outlive the interpreter, they can abort it.
    del model, optimizer, loss
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
