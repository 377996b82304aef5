"""Writes the model's error on inputs with some noise."""

import sys
from pathlib import Path

import torch
from model import SAVED, network, samples

noise, model, (inputs, targets) = sys.argv[1], network(), samples()
step, weights = torch.load(SAVED)
model.load_state_dict(weights)
error = torch.nn.functional.mse_loss(model(inputs + float(noise) * torch.randn_like(inputs)), targets)
Path(f"results/noise-{noise}.txt").write_text(f"noise {noise}: error {error:.3f} after {step} steps\n")
