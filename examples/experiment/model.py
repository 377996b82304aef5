"""The network and its data."""

import json
from pathlib import Path

import torch
from torch import nn

SAVED = Path("results/model.pt")


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 1))


def samples() -> tuple[torch.Tensor, torch.Tensor]:
    inputs = torch.cat([torch.tensor(json.loads(Path(f"data/{shard}.json").read_text())) for shard in range(1, 5)])
    return inputs, inputs.sum(dim=1, keepdim=True)
