"""Runs ONNX models on NumPy arrays.

    program = nd4r.load("model.onnx")
    outputs = program.run({"x": array})

`nd4r.backend` is ONNX's standard interface, and `nd4r.spark` scores DataFrames.
"""

from nd4r._native import __version__
from nd4r._program import Program, load
from nd4r._reports import Estimate, FrameEstimate, FrameProfile, Port, Profile, StepEstimate, StepProfile

__all__ = [
    "Estimate",
    "FrameEstimate",
    "FrameProfile",
    "Port",
    "Profile",
    "Program",
    "StepEstimate",
    "StepProfile",
    "__version__",
    "load",
]
