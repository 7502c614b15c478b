"""What a program says about itself. Sizes are in bytes."""

import json
from dataclasses import dataclass, field
from typing import Any, TypeVar

Report = TypeVar("Report")


@dataclass(frozen=True)
class Port:
    """An input or an output. An axis is a size or a name, and `shape` is None if the rank is not known."""

    name: str
    dtype: str
    shape: tuple[int | str, ...] | None
    is_sequence: bool
    is_optional: bool


@dataclass(frozen=True)
class StepEstimate:
    """One step of an estimate. The time is that of all its calls."""

    node: str
    shape: tuple[int, ...]
    calls: float
    time_ms: float
    output_bytes: int
    scratch_bytes: int


@dataclass(frozen=True)
class FrameEstimate:
    """One loop of an estimate, with the cycles that are counted for it."""

    name: str
    cycles: int
    is_exact: bool
    cycle_ms: float


@dataclass(frozen=True)
class _Table:
    table: str = field(repr=False)

    def __str__(self) -> str:
        return self.table


@dataclass(frozen=True)
class Estimate(_Table):
    """The time and the memory of a run, stated before it. It prints as a table.

    `peak_bytes` is the sum of the four sizes after it. `caveats` name the nodes where it depends on data.
    """

    time_ms: float
    flops: float
    is_calibrated: bool
    peak_bytes: int
    weights: int
    inputs: int
    activations: int
    scratch: int
    caveats: tuple[str, ...]
    steps: tuple[StepEstimate, ...] = field(repr=False)
    frames: tuple[FrameEstimate, ...] = field(repr=False)


@dataclass(frozen=True)
class StepProfile:
    """One step of a profile. `frame` is the position of the innermost loop around it."""

    node: str
    shape: tuple[int, ...]
    calls: int
    in_place: int
    time_ms: float
    input_bytes: int
    output_bytes: int
    scratch_bytes: int
    frame: int | None


@dataclass(frozen=True)
class FrameProfile:
    """One loop of a profile."""

    name: str
    cycles: int
    time_ms: float
    input_bytes: int
    output_bytes: int


@dataclass(frozen=True)
class Profile(_Table):
    """Measured times and counts, summed over `runs`. It prints as a table, slowest step first."""

    runs: int
    steps: tuple[StepProfile, ...] = field(repr=False)
    frames: tuple[FrameProfile, ...] = field(repr=False)


def read_ports(text: str) -> tuple[Port, ...]:
    return tuple(_build(Port, port) for port in json.loads(text))


def read_report(kind: type[Report], text: str, **parts: type) -> Report:
    """Builds a report from JSON. `parts` gives the class of the items of each field that lists objects."""
    fields = json.loads(text)
    fields |= {name: [_build(part, item) for item in fields[name]] for name, part in parts.items()}
    return _build(kind, fields)


def _build(kind: type[Report], fields: dict[str, Any]) -> Report:
    return kind(**{name: tuple(it) if isinstance(it, list) else it for name, it in fields.items()})
