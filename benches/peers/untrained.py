"""Export networks with random weights: untrained.py CASES [NAME...] writes them as networks.py does."""

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

PICTURE = (1, 3, 224, 224)


def vgg() -> nn.Module:
    """Returns VGG-11's convolutions under a small classifier."""
    layers: list[nn.Module] = []
    channels = 3
    for stage in ([64], [128], [256, 256], [512, 512], [512, 512]):
        for filters in stage:
            layers += [nn.Conv2d(channels, filters, 3, padding=1), nn.ReLU()]
            channels = filters
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512 * 49, 256), nn.ReLU(), nn.Linear(256, 1000))


def mlp() -> nn.Module:
    """Returns a perceptron with three hidden layers."""
    hidden = [layer for width in (784, 1024, 1024) for layer in (nn.Linear(width, 1024), nn.Tanh())]
    return nn.Sequential(*hidden, nn.Linear(1024, 10), nn.Softmax(1))


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "vit_tiny": (lambda: timm.create_model("vit_tiny_patch16_224"), PICTURE),
    "densenet121": (lambda: timm.create_model("densenet121"), PICTURE),
    "vgg11": (vgg, PICTURE),
    "mlp": (mlp, (32, 784)),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        torch.manual_seed(0)
        build, shape = MODELS[name]
        case, x = Path(sys.argv[1]) / name, torch.randn(shape)
        (case / "inputs").mkdir(parents=True, exist_ok=True)
        np.save(case / "inputs/x.npy", x.numpy())
        with torch.no_grad():
            torch.onnx.export(
                build().eval(),
                (x,),
                case / "model.onnx",
                input_names=["x"],
                external_data=False,
                verbose=False,
            )
