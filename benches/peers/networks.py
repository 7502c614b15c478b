"""The pretrained networks that `export.py` writes, at several sizes, and what all exports share."""

import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

# The libraries read these as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import numpy as np
import pnnx
import skimage.data
import skimage.transform
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]
# Writes the model into a case's folder, and returns its inputs.
Builder = Callable[[Path], Feed]

RNG = np.random.default_rng(0)


def photo(size: int) -> NDArray[np.float32]:
    """Returns a picture of a cat as a batch of one, normalised as for ImageNet."""
    pixels = skimage.transform.resize(skimage.data.chelsea(), (size, size), anti_aliasing=True)
    pixels = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def export(case: Path, module: torch.nn.Module, inputs: Feed, outputs: list[str], **options: object) -> Feed:
    """Writes the module as the case's model, with any options of the exporter, and returns the inputs."""
    args = tuple(torch.from_numpy(value) for value in inputs.values())
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            args,
            case / "model.onnx",
            input_names=list(inputs),
            output_names=outputs,
            external_data=False,
            verbose=False,
            **options,
        )
    return inputs


class DecodeStep(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """One token against a key/value cache stacked as [layer, 2, batch, head, past, width]."""

    def __init__(self, model: torch.nn.Module) -> None:
        """Wraps a causal language model."""
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, past: torch.Tensor) -> torch.Tensor:
        """Returns the logits of the next token."""
        cache = transformers.DynamicCache()
        for layer in range(past.shape[0]):
            cache.update(past[layer, 0], past[layer, 1], layer)
        return self.model(token, past_key_values=cache, use_cache=True).logits


def vision(name: str, size: int = 224, batch: int = 1) -> Builder:
    """Returns the builder of a timm classifier, which also converts it for ncnn if the batch is one."""

    def build(case: Path) -> Feed:
        pictures = np.concatenate([np.roll(photo(size), 9 * number, axis=3) for number in range(batch)])
        inputs = export(case, timm.create_model(name, pretrained=True), {"x": pictures}, ["logits"])
        if batch > 1:
            return inputs
        shutil.copy(case / "model.onnx", case / "twin.onnx")
        subprocess.run([pnnx.EXEC_PATH, "twin.onnx", "fp16=0"], cwd=case, check=True, capture_output=True)
        for file in case.glob("twin*"):
            if ".ncnn." not in file.name:
                file.unlink()
        return inputs

    return build


def minilm(file: str, tokens: int, batch: int = 1) -> Builder:
    """Returns the builder of a published MiniLM export, with sentences of that many tokens."""

    def build(case: Path) -> Feed:
        shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", file), case / "model.onnx")
        if "quantized" in file:
            (case / "tolerance").write_text("0.15")  # Dynamic quantisation magnifies rounding differences.
        ids = RNG.integers(1000, 20000, (batch, tokens))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    return build


def gpt2_decode(length: int) -> Builder:
    """Returns the builder of one decoding step of DistilGPT2, after so many tokens."""

    def build(case: Path) -> Feed:
        model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
        with torch.no_grad():
            tokens = torch.from_numpy(RNG.integers(0, 50000, (1, length)))
            cache = model(tokens, use_cache=True).past_key_values
        past = np.stack([np.stack([layer.keys.numpy(), layer.values.numpy()]) for layer in cache.layers])
        return export(case, DecodeStep(model), {"token": np.array([[464]]), "past": past}, ["logits"])

    return build


MODELS = {
    "resnet18": vision("resnet18.a1_in1k"),
    "resnet50": vision("resnet50.a1_in1k"),
    "mobilenetv3": vision("mobilenetv3_large_100.ra_in1k"),
    "minilm_16": minilm("onnx/model.onnx", 16),
    "minilm_128": minilm("onnx/model.onnx", 128),
    "minilm_int8_128": minilm("onnx/model_quantized.onnx", 128),
    "gpt2_decode": gpt2_decode(127),
    "resnet18_batch8": vision("resnet18.a1_in1k", batch=8),
    "resnet18_384": vision("resnet18.a1_in1k", 384),
    "resnet50_batch8": vision("resnet50.a1_in1k", batch=8),
    "resnet50_160": vision("resnet50.a1_in1k", 160),
    "mobilenetv3_batch8": vision("mobilenetv3_large_100.ra_in1k", batch=8),
    "mobilenetv3_320": vision("mobilenetv3_large_100.ra_in1k", 320),
    "minilm_5": minilm("onnx/model.onnx", 5),
    "minilm_40_batch8": minilm("onnx/model.onnx", 40, 8),
    "minilm_512": minilm("onnx/model.onnx", 512),
    "minilm_int8_40_batch8": minilm("onnx/model_quantized.onnx", 40, 8),
    "gpt2_decode_900": gpt2_decode(900),
}


def write(root: str, name: str, build: Builder) -> None:
    """Writes a model's folder."""
    case = Path(root) / name
    (case / "inputs").mkdir(parents=True, exist_ok=True)
    for key, value in build(case).items():
        np.save(case / "inputs" / f"{key}.npy", value)
    print("exported", name, flush=True)
