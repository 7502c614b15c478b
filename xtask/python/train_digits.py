"""Make the model and the picture that a bare `nd4r run` uses: train_digits.py ASSETS_FOLDER.

Needs scikit-learn, onnx and Pillow. The data ships inside scikit-learn, so nothing is downloaded.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import numpy_helper
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

# The data set's 8x8 cells count the ink in 4x4 blocks of 32x32 scans, which the pooling repeats.
NETWORK = """
<ir_version: 9, opset_import: ["" : 19], producer_name: "train_digits.py">
digits (float[batch, 1, 32, 32] picture) => (float[batch, 10] probabilities) {
  cells = AveragePool <kernel_shape = [4, 4], strides = [4, 4]> (picture)
  flat = Flatten (cells)
  sums = Gemm (flat, weights_0, bias_0)
  hidden = Relu (sums)
  scores = Gemm (hidden, weights_1, bias_1)
  probabilities = Softmax (scores)
}
"""


def export(classifier: MLPClassifier) -> onnx.ModelProto:
    """Returns the classifier as an ONNX model."""
    model = onnx.parser.parse_model(NETWORK)
    for layer, arrays in enumerate(zip(classifier.coefs_, classifier.intercepts_, strict=True)):
        for role, array in zip(("weights", "bias"), arrays, strict=True):
            model.graph.initializer.append(
                numpy_helper.from_array(array.astype(np.float32), f"{role}_{layer}")
            )
    onnx.checker.check_model(model, full_check=True)
    return model


def picture(cells: NDArray[np.float64]) -> Image.Image:
    """Returns one digit as white ink on black."""
    small = Image.fromarray((cells.reshape(8, 8) * 255).round().astype(np.uint8))
    return small.resize((64, 64), Image.Resampling.BICUBIC)


def main(folder: Path) -> None:
    """Trains on three quarters of the digits, and draws the first seven among the others."""
    cells, digits = load_digits(return_X_y=True)
    train, test, train_digits, test_digits = train_test_split(cells / 16, digits, random_state=0)
    classifier = MLPClassifier((64,), max_iter=1000, random_state=0).fit(train, train_digits)
    onnx.save(export(classifier), folder / "digits.onnx")
    picture(test[test_digits == 7][0]).save(folder / "digit.png")
    print(f"accuracy on {len(test)} held-out digits: {classifier.score(test, test_digits):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
