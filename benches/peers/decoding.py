"""Export DistilGPT2 with a key/value cache for the `generate` example, check that, and time it.

decoding.py export FOLDER [--stacked]   writes FOLDER/{model.onnx, merges.txt}
decoding.py check FOLDER GENERATE       compares the example's text with that of transformers
decoding.py time FOLDER GENERATE        times the example and ONNX Runtime, in turns
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The libraries read these as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download

MODEL = "distilbert/distilgpt2"
TOKENS = 40
PROMPTS = [
    "The best way to learn a language is",
    "A",
    "It's 1,234.5 km from Zürich to 東京 -- they'd've said  so!\n\n\tWe'll",
    "def main():\n    print('🦀')  \n    ",
]


class Step(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """Some tokens after a cache: a tensor of keys and one of values for each layer, or all in a stack."""

    def __init__(self, *, stacked: bool) -> None:
        """Loads the model."""
        super().__init__()
        self.model, self.stacked = transformers.AutoModelForCausalLM.from_pretrained(MODEL), stacked

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        """Returns the logits of the next token, and the longer cache."""
        cache = transformers.DynamicCache()
        for number in range(self.model.config.n_layer):
            pair = past[0][number] if self.stacked else past[2 * number :]
            cache.update(pair[0], pair[1], number)
        logits = self.model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
        pairs = [[layer.keys, layer.values] for layer in cache.layers]
        if self.stacked:
            return [logits, torch.stack([torch.stack(pair) for pair in pairs])]
        return [logits, *(tensor for pair in pairs for tensor in pair)]


def export(folder: Path, *, stacked: bool) -> None:
    """Writes the model and its tokenizer's merges."""
    step = Step(stacked=stacked).eval()
    config = step.model.config
    names = (
        [""]
        if stacked
        else [f".{layer}.{kind}" for layer in range(config.n_layer) for kind in ("key", "value")]
    )
    shape = [config.n_layer, 2] * stacked + [1, config.n_head, 5, config.n_embd // config.n_head]
    new, old = torch.export.Dim("new"), torch.export.Dim("old")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(hf_hub_download(MODEL, "merges.txt"), folder / "merges.txt")
    with torch.no_grad():
        torch.onnx.export(
            step,
            (torch.tensor([[1, 2, 3]]), [torch.zeros(shape) for _ in names]),
            folder / "model.onnx",
            input_names=["input_ids", *(f"past{name}" for name in names)],
            output_names=["logits", *(f"present{name}" for name in names)],
            dynamic_shapes=({1: new}, [{len(shape) - 2: old} for _ in names]),
            external_data=False,
            verbose=False,
        )


def generate(example: str, folder: Path, prompt: str) -> tuple[str, float]:
    """Returns the example's text, and its milliseconds for a token."""
    done = subprocess.run([example, folder, prompt, str(TOKENS)], check=True, capture_output=True)
    times = re.findall(rb"([\d.]+) ms a token", done.stderr)
    return done.stdout.decode(errors="replace").removesuffix("\n"), float(times[0] if times else "nan")


def check(folder: Path, example: str) -> None:
    """Exits with an error unless each prompt is continued as transformers continues it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    for prompt in PROMPTS:
        tokens = model.generate(
            **tokenizer(prompt, return_tensors="pt"), max_new_tokens=TOKENS, do_sample=False
        )
        expected = tokenizer.decode(tokens[0], skip_special_tokens=True, clean_up_tokenization_spaces=False)
        found, _ = generate(example, folder, prompt)
        if found != expected:
            sys.exit(f"expected {expected!r}, found {found!r}")
        print(f"same: {found!r}")


def peer_ms(session: onnxruntime.InferenceSession, context: int) -> float:
    """Returns ONNX Runtime's median time for a token. Its cache never passes through Python."""
    ports, wrap = session.get_inputs(), onnxruntime.OrtValue.ortvalue_from_numpy
    cache = [
        wrap(np.zeros([it if isinstance(it, int) else 0 for it in port.shape], np.float32))
        for port in ports[1:]
    ]
    tokens, times = np.full((1, context), 262), []
    for _ in range(TOKENS):
        start = time.perf_counter()
        feed = {port.name: value for port, value in zip(ports, [wrap(tokens), *cache], strict=True)}
        logits, *cache = session.run_with_ort_values(None, feed)
        tokens = logits.numpy().argmax(-1)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:])


def race(folder: Path, example: str) -> None:
    """Prints both sides' times after a short and a long prompt."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    for context in (16, 960):
        rounds = [
            (generate(example, folder, " the" * context)[1], peer_ms(session, context)) for _ in range(2)
        ]
        ours, theirs = (min(side) for side in zip(*rounds, strict=True))
        print(f"after {context} tokens: nd4r {ours:.1f} ms a token, ONNX Runtime {theirs:.1f}", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["export", folder, *flags] if flags in ([], ["--stacked"]):
            export(Path(folder), stacked=bool(flags))
        case ["check", folder, example]:
            check(Path(folder), example)
        case ["time", folder, example]:
            race(Path(folder), example)
        case _:
            sys.exit(__doc__)
