"""The models of sequences and tables that `export.py` writes."""

from pathlib import Path

# It sets the variables that the other libraries read as they load.
from networks import RNG, Builder, Feed, export, minilm

# isort: split
import numpy as np
import skl2onnx
import sklearn.datasets
import sklearn.ensemble
import torch
import transformers
from onnxruntime.transformers import optimizer


class Logits(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """An encoder and its decoder in one pass, as in scoring a translation."""

    def __init__(self, model: torch.nn.Module) -> None:
        """Wraps a sequence-to-sequence model."""
        super().__init__()
        self.model = model

    def forward(self, source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """Returns the logits at each position of the target."""
        return self.model(source, decoder_input_ids=target, use_cache=False).logits


def t5(case: Path) -> Feed:
    """Builds T5-small with free lengths, for 64 tokens in and 32 out."""
    model = Logits(transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small"))
    inputs = {"source": RNG.integers(3, 20000, (1, 64)), "target": RNG.integers(3, 20000, (1, 32))}
    return export(case, model, inputs, ["y"], dynamic_shapes={name: {1: f"{name}_length"} for name in inputs})


def whisper(opset: int) -> Builder:
    """Returns the builder of Whisper-tiny, for 30 seconds of a rising tone. Opset 23 has `Attention`."""

    def build(case: Path) -> Feed:
        name, seconds = "openai/whisper-tiny", np.arange(30 * 16000) / 16000
        listen = transformers.AutoFeatureExtractor.from_pretrained(name)
        features = listen(np.sin(300 * seconds**2), sampling_rate=16000, return_tensors="np").input_features
        model = Logits(transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name))
        inputs = {"source": features, "target": RNG.integers(3, 20000, (1, 16))}
        return export(case, model, inputs, ["y"], opset_version=opset)

    return build


class Tagger(torch.nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """Tags each word of a sentence, with two bidirectional recurrent layers."""

    def __init__(self, layer: type[torch.nn.Module], width: int) -> None:
        """Draws the weights at random."""
        super().__init__()
        self.words = torch.nn.Embedding(10000, 128)
        self.layers = layer(128, width, num_layers=2, bidirectional=True, batch_first=True)
        self.tags = torch.nn.Linear(2 * width, 17)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        """Returns the score of each tag for each word."""
        return self.tags(self.layers(self.words(words))[0])


def tagger(layer: type[torch.nn.Module], width: int, batch: int) -> Builder:
    """Returns the builder of a tagger at opset 11 with free axes, for sentences of 100 words."""

    def build(case: Path) -> Feed:
        torch.manual_seed(0)
        inputs, axes = {"words": RNG.integers(0, 10000, (batch, 100))}, {"words": {0: "batch", 1: "length"}}
        return export(
            case, Tagger(layer, width), inputs, ["y"], dynamo=False, opset_version=11, dynamic_axes=axes
        )

    return build


def forest(rows: int) -> Builder:
    """Returns the builder of a random forest of 100 trees, which reads that many handwritten digits."""

    def build(case: Path) -> Feed:
        pixels, digits = sklearn.datasets.load_digits(return_X_y=True)
        pixels = pixels.astype(np.float32)
        model = sklearn.ensemble.RandomForestClassifier(random_state=0).fit(pixels[:797], digits[:797])
        # With ZipMap, ONNX Runtime would be timed making Python dictionaries.
        converted = skl2onnx.to_onnx(model, pixels[:1], options={"zipmap": False})
        (case / "model.onnx").write_bytes(converted.SerializeToString())
        return {"X": pixels[-rows:]}

    return build


def minilm_fused(case: Path) -> Feed:
    """Builds MiniLM with the `com.microsoft` operators of ONNX Runtime's transformer optimiser."""
    inputs, path = minilm("onnx/model.onnx", 128)(case), str(case / "model.onnx")
    optimizer.optimize_model(path, "bert", num_heads=12, hidden_size=384).save_model_to_file(path)
    inputs["attention_mask"][:, 120:] = 0
    return inputs


MODELS = {
    "bilstm": tagger(torch.nn.LSTM, 256, 1),
    "bilstm_batch": tagger(torch.nn.LSTM, 128, 32),
    "bigru": tagger(torch.nn.GRU, 64, 1),
    "forest_1": forest(1),
    "forest_1000": forest(1000),
    "minilm_fused": minilm_fused,
    "t5_small": t5,
    "whisper_tiny": whisper(18),
    "whisper_tiny_23": whisper(23),
}
