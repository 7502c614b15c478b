"""A compiled model. `run` is inherited from the native half, so that a call passes through no Python."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import Self

from numpy.typing import ArrayLike

from nd4r._native import Compiled
from nd4r._reports import (
    Estimate,
    FrameEstimate,
    FrameProfile,
    Port,
    Profile,
    StepEstimate,
    StepProfile,
    read_ports,
    read_report,
)

Model = str | PathLike[str] | bytes | bytearray | memoryview


class Program(Compiled):
    """A model that is ready to run, from `load`. Threads and forked processes can share it."""

    __module__ = "nd4r"

    @cached_property
    def inputs(self) -> tuple[Port, ...]:
        """What a run must be given."""
        return read_ports(self._ports()[0])

    @cached_property
    def outputs(self) -> tuple[Port, ...]:
        """What a run gives. Their shapes are only a guide."""
        return read_ports(self._ports()[1])

    def estimate(self, inputs: Mapping[str, ArrayLike | None] | None = None) -> Estimate:
        """Predicts the time and the memory of a run, without running.

        Each input is a shape, as a tuple or a list, or an array. One with a fixed shape may be left out.
        """
        text = self._estimate({} if inputs is None else inputs)
        return read_report(Estimate, text, steps=StepEstimate, frames=FrameEstimate)

    def profile(self, inputs: Mapping[str, ArrayLike | None], *, runs: int = 10) -> Profile:
        """Measures each step and loop over `runs` runs, after one to warm up."""
        if runs < 1:
            raise ValueError(f"a profile needs at least one run, not {runs}")
        return read_report(Profile, self._profile(inputs, runs), steps=StepProfile, frames=FrameProfile)

    def save(self, path: str | PathLike[str], shapes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Writes a program file, which loads faster than the model. Any old file is replaced whole.

        `shapes` are typical shapes of inputs, to pack the weights for. Other shapes still run.
        """
        self._save(path, {} if shapes is None else shapes)

    def __reduce__(self) -> tuple[type[Self], tuple[bytes, int | None, int | None]]:
        return type(self), (self._to_bytes(), self._threads, self.memory_limit)

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<nd4r.Program from {inputs} to {outputs}>"


def load(model: Model, *, threads: int | None = None, memory_limit: int | str | None = None) -> Program:
    """Compiles an ONNX model or loads a program file.

    Args:
        model: A path, or the contents of the file.
        threads: How many a run may use. The default is one for each core.
        memory_limit: The most that the weights, the runs and their outputs may hold together, in bytes or as
            text such as "200MB". The default is what the machine has available.
    """
    return Program(model.tobytes() if isinstance(model, memoryview) else model, threads, memory_limit)
