"""Quantise exported cases with ONNX Runtime's tools: quantized.py CASES writes more folders beside them."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

# The library reads this as it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

# Each name's format, type of activations, and whether the weights have 7 bits and a scale for each filter.
STATIC = {
    "resnet18_qdq": (QuantFormat.QDQ, QuantType.QInt8, False),
    "resnet18_qoperator": (QuantFormat.QOperator, QuantType.QUInt8, True),
}


class Calibration:
    """Gives a case's own inputs, once."""

    def __init__(self, case: Path) -> None:
        """Loads them."""
        self.feeds = iter([{file.stem: np.load(file) for file in case.glob("inputs/*.npy")}])

    def get_next(self) -> dict[str, Any] | None:
        """Returns the next inputs, if there are any."""
        return next(self.feeds, None)


def derive(source: Path, name: str, tolerance: float) -> Path:
    """Makes a case with the inputs of another, and returns where its model belongs."""
    case = source.with_name(name)
    shutil.copytree(source / "inputs", case / "inputs", dirs_exist_ok=True)
    (case / "tolerance").write_text(str(tolerance))
    return case / "model.onnx"


def main(cases: Path) -> None:
    """Quantises ResNet-18 statically, and MiniLM's weights to 4 bits."""
    source = cases / "resnet18"
    for name, (form, activations, reduced) in STATIC.items():
        # A code that rounds the other way moves many in the layers after it.
        model = derive(source, name, 0.05)
        options = {"activation_type": activations, "per_channel": reduced, "reduce_range": reduced}
        quantize_static(source / "model.onnx", model, Calibration(source), form, **options)
    source = cases / "minilm_16"
    quantizer = MatMulNBitsQuantizer(onnx.load(source / "model.onnx"), block_size=32)
    quantizer.process()
    onnx.save(quantizer.model.model, derive(source, "minilm_int4_16", 1e-4))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
