"""Race nd4r on a GPU against PyTorch on CUDA: race_gpu.py ND4R_BINARY [NETWORK...].

Both sides run the same untrained weights in float32, without TF32. A timed run starts with inputs in the
host's memory and ends with the output there. Ratios above 1 favour nd4r.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

from networks import RNG, Feed, export
from race import call, check, input_flags

Run = Callable[[], torch.Tensor]

NETWORKS = ("resnet18", "resnet50", "mobilenetv3", "minilm_128")


class MiniLM(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """The encoder of all-MiniLM-L6-v2, on sentences without padding."""

    def __init__(self) -> None:
        """Makes it with random weights."""
        super().__init__()
        sizes = transformers.BertConfig(
            hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536
        )
        self.encoder = transformers.BertModel(sizes, add_pooling_layer=False)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """Returns a vector for each token."""
        return self.encoder(ids).last_hidden_state


def build(name: str, batch: int) -> tuple[torch.nn.Module, Feed]:
    """Returns a network and its one input."""
    torch.manual_seed(0)
    if name == "minilm_128":
        return MiniLM().eval(), {"ids": RNG.integers(1000, 20000, (batch, 128))}
    module = timm.create_model("mobilenetv3_large_100" if name == "mobilenetv3" else name)
    pictures = RNG.standard_normal((batch, 3, 224, 224), np.float32)
    # As they are made, some normalisations scale by zero, which would hide whole layers from the check.
    for layer in module.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.ones_(layer.weight)
    return module.eval(), {"x": pictures}


def eager(module: torch.nn.Module, x: torch.Tensor, device: str) -> Run:
    """Returns a run that launches each kernel from Python."""
    return lambda: module(x.to(device)).cpu()


def graphed(module: torch.nn.Module, x: torch.Tensor) -> Run:
    """Returns a run that replays a CUDA graph. The module must have run before."""
    held, graph = x.cuda(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = module(held)

    def run() -> torch.Tensor:
        held.copy_(x)
        graph.replay()
        return result.cpu()

    return run


def median_ms(run: Run, seconds: float) -> float:
    """Times at least five runs, after three that let cuDNN choose its kernels."""
    times: list[float] = []
    while len(times) < 8 or sum(times[3:]) < seconds:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:]) * 1e3


def race(binary: str, name: str, batch: int, device: str, seconds: float) -> str:
    """Checks nd4r's output against PyTorch's, and returns a row of the table."""
    module, feed = build(name, batch)
    [(key, value)] = feed.items()
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        case, x = Path(scratch), torch.from_numpy(value)
        (case / "inputs").mkdir()
        np.save(case / "inputs" / f"{key}.npy", value)
        export(case, module, feed, ["y"])
        run = eager(module.to(device), x, device)
        np.savez(case / "reference.npz", run().numpy())
        job = (case / "model.onnx", *input_flags(case), "--device", "gpu")
        call(binary, "run", *job, "-o", case / "output.npz")
        check(case / "output.npz", case / "reference.npz", case)
        figures = json.loads(call(binary, "bench", *job, "--seconds", seconds, "--json"))
        peers = [median_ms(run, seconds)] + (
            [median_ms(graphed(module, x), seconds)] if device == "cuda" else []
        )
    ours = figures["median_ms"]
    cells = [f"{theirs:.2f} ({theirs / ours:.2f}x)" for theirs in peers] + ["not run"] * (2 - len(peers))
    return f"| {name} | {batch} | {ours:.2f} | {' | '.join(cells)} | {figures['device']} |"


def main() -> None:
    """Prints a Markdown table of median times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("networks", nargs="*", help=f"some of {', '.join(NETWORKS)}")
    parser.add_argument("--batches", default="1,32")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--torch-device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_intermixed_args()
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {min(unknown)!r}; the networks are {', '.join(NETWORKS)}")
    device = options.torch_device
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device. --torch-device=cpu tries the race without one")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(
        f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}\n"
    )
    print("| Network | Batch | nd4r, ms | Eager, ms | CUDA graph, ms | nd4r's device |")
    print("|---|--:|--:|--:|--:|---|")
    for name in options.networks or NETWORKS:
        for batch in options.batches.split(","):
            print(race(options.binary, name, int(batch), device, options.seconds), flush=True)


if __name__ == "__main__":
    main()
