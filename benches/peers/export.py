"""Export models for the races: export.py CASES NAME... writes CASES/NAME/{model.onnx, inputs/*.npy}."""

import sys

# It comes first because it turns the libraries' telemetry off.
import networks

# isort: split
import torch

import sequence_models
import vision_models

MODELS = networks.MODELS | vision_models.MODELS | sequence_models.MODELS

if __name__ == "__main__":
    if unknown := [name for name in sys.argv[2:] if name not in MODELS]:
        sys.exit(f"there is no case {unknown[0]!r}; the networks are {', '.join(MODELS)}")
    for name in sys.argv[2:]:
        torch.manual_seed(0)
        networks.write(sys.argv[1], name, MODELS[name])
