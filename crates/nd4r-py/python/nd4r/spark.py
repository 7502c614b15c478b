"""Applies a program to the rows of a Spark DataFrame, through PySpark's `predict_batch_udf`."""

import inspect
import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pyspark import TaskContext
from pyspark.ml.functions import predict_batch_udf, vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions, types

from nd4r._arrays import Array, convert
from nd4r._program import Model, Program, load
from nd4r._reports import Port

__all__ = ["predict"]

# Beyond this, a larger batch saves no more time.
_MOST_ROWS = 10_000
_BATCH_BYTES = 64_000_000

# The Spark type that carries an output, and the element types that fit it. The interface has no booleans.
_CARRIERS: dict[str, tuple[types.DataType, set[str]]] = {
    "int8": (types.ByteType(), {"bool", "int2", "uint2", "int4", "uint4", "int8"}),
    "int16": (types.ShortType(), {"uint8", "int16"}),
    "int32": (types.IntegerType(), {"uint16", "int32"}),
    "int64": (types.LongType(), {"uint32", "int64"}),
    "float32": (types.FloatType(), {"float32"}),
    "float64": (types.DoubleType(), {"float64"}),
}


def predict(
    frame: DataFrame,
    model: Program | Model,
    inputs: Mapping[str, str | Sequence[str]] | None = None,
    *,
    outputs: Mapping[str, str] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    memory_limit: int | str | None = None,
) -> DataFrame:
    """Returns `frame` with a column for each output. The model's first axes must run over the rows.

    Args:
        frame: The rows to score.
        model: A program, or what `nd4r.load` takes. Only the driver reads a path.
        inputs: For each input, a column of numbers, arrays or ML vectors, or several columns of numbers. The
            default is the column of the input's name.
        outputs: The outputs to keep, each with a name for its column. The default is all, by their own names.
        shapes: The shape of one row of an input, where the model leaves that open.
        memory_limit: For the program in each Python worker. The default is the program's own.
    """
    context = frame.sparkSession.sparkContext
    original = model if isinstance(model, Program) else load(model)
    limit = original.memory_limit if memory_limit is None else memory_limit
    contents = original._to_bytes()
    program = load(contents, threads=int(context.getConf().get("spark.task.cpus", "1")), memory_limit=limit)

    feeds = _feeds(program, inputs or {}, shapes or {})
    columns = [feed.column(frame) for feed in feeds]
    results = _results(program, outputs, frame.columns)
    rows, is_fixed = _batch_rows(program, feeds)
    shipped = context.broadcast(contents)

    def start_worker() -> _Scorer:
        task = TaskContext.get()
        loaded = load(shipped.value, threads=task.cpus() if task else 1, memory_limit=limit)
        return _Scorer(loaded, feeds, results, rows if is_fixed else 0)

    score = predict_batch_udf(
        start_worker,
        return_type=types.StructType([result.field for result in results]),
        batch_size=rows,
        input_tensor_shapes=[[math.prod(feed.shape)] for feed in feeds],
    )
    scores = score(*columns)
    return frame.select("*", *(result.column(scores) for result in results))


@dataclass(frozen=True)
class _Feed:
    """An input, the columns that make it, and the shape of one of its rows."""

    port: Port
    names: tuple[str, ...]
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"input {self.port.name!r} takes {self.port.dtype}{list(self.shape)} from each row"

    def column(self, frame: DataFrame) -> Column:
        """A flat array for each row. The JVM checks it, since pandas would turn a null into NaN."""
        size = math.prod(self.shape)
        if len(self.names) == 1:
            return self._flat(frame, self.names[0], self.shape)
        if len(self.names) != size:
            raise ValueError(f"found {len(self.names)} columns, but {self}")
        return functions.concat(*(self._flat(frame, name, ()) for name in self.names))

    def _flat(self, frame: DataFrame, name: str, shape: tuple[int, ...]) -> Column:
        if name not in frame.columns:
            raise ValueError(f"no column is named {name!r}, but {self}; the columns are {frame.columns}")
        column, kind = frame["`" + name.replace("`", "``") + "`"], frame.schema[name].dataType
        faults = [(column.isNull(), functions.lit("is null"))]
        if isinstance(kind, VectorUDT):
            column, kind = vector_to_array(column), types.ArrayType(types.DoubleType(), containsNull=False)
        levels = []
        while isinstance(kind, types.ArrayType):
            levels.append(kind)
            kind = kind.elementType
        if not self._admits(kind, len(levels), shape):
            raise ValueError(f"column {name!r} is {frame.schema[name].dataType.simpleString()}, but {self}")

        for depth, level in enumerate(levels):
            if depth == 0:
                wanted = shape[0] if len(levels) > 1 else math.prod(shape)
                size = functions.size(column)
                faults.append((size != wanted, functions.format_string("has length %d", size)))
            else:
                faults.append(_ragged(column, shape[depth]))
                column = functions.flatten(column)
            if level.containsNull:
                faults.append((functions.exists(column, functions.isnull), functions.lit("holds a null")))
        flat = column if levels else functions.array(column)
        if "float" in self.port.dtype:
            flat = flat.cast("array<float>" if self.port.dtype == "float32" else "array<double>")
        for is_faulty, fault in reversed(faults):
            words = functions.lit(f"a row of column {name!r} "), fault, functions.lit(f", but {self}")
            flat = functions.when(is_faulty, functions.raise_error(functions.concat(*words))).otherwise(flat)
        return flat

    def _admits(self, element: types.DataType, depth: int, shape: tuple[int, ...]) -> bool:
        numbers = types.NumericType if "float" in self.port.dtype else types.IntegralType
        is_nested_right = depth in (1, len(shape)) if depth else math.prod(shape) == 1
        return is_nested_right and isinstance(element, numbers | types.BooleanType)

    def array(self, flat: Array, padded_rows: int) -> Array:
        """The batch in the input's shape and type, with its last row repeated up to `padded_rows`."""
        array = convert(flat, self.port.dtype).reshape(len(flat), *self.shape)
        if array.dtype.name != self.port.dtype:
            raise ValueError(f"a row of {_columns(self.names)} holds a number that is out of range: {self}")
        missing = padded_rows - len(array)
        return np.concatenate([array, array[-1:].repeat(missing, axis=0)]) if missing > 0 else array


def _ragged(column: Column, size: int) -> tuple[Column, Column]:
    is_ragged = functions.exists(column, lambda inner: functions.size(inner) != size)
    return is_ragged, functions.lit(f"holds an array whose length is not {size}")


def _columns(names: Sequence[str]) -> str:
    return f"column {names[0]!r}" if len(names) == 1 else f"columns {list(names)}"


@dataclass(frozen=True)
class _Result:
    """An output, the name of its column, and the element type that carries it there."""

    port: Port
    name: str
    carrier: str

    @property
    def is_scalar(self) -> bool:
        return self.port.shape is not None and len(self.port.shape) == 1

    @property
    def field(self) -> types.StructField:
        element = _CARRIERS[self.carrier][0]
        return types.StructField(self.name, element if self.is_scalar else types.ArrayType(element))

    def column(self, scores: Column) -> Column:
        column = scores.getField(self.name)
        if self.port.dtype == "bool":
            column = column.cast("boolean" if self.is_scalar else "array<boolean>")
        return column.alias(self.name)

    def array(self, output: Array, rows: int) -> Array:
        """A copy, so that the program's budget is free for the next batch."""
        if output.shape[:1] != (rows,) or (self.is_scalar and output.ndim > 1):
            raise ValueError(f"output {self.port.name!r} has shape {list(output.shape)} for {rows} rows")
        return (output if self.is_scalar else output.reshape(rows, -1)).astype(self.carrier)


class _Scorer:
    """Scores batches in a Python worker, which keeps it from task to task."""

    def __init__(self, program: Program, feeds: list[_Feed], results: list[_Result], fixed_rows: int) -> None:
        self.program, self.feeds, self.results, self.fixed_rows = program, feeds, results, fixed_rows
        # PySpark counts the parameters, to tell several inputs from one that is made of several columns.
        kind = inspect.Parameter.POSITIONAL_ONLY
        self.__signature__ = inspect.Signature([inspect.Parameter(f"x{n}", kind) for n in range(len(feeds))])

    def __call__(self, *batches: Array) -> dict[str, Array]:
        rows = len(batches[0])
        padded = max(rows, self.fixed_rows)
        inputs = {it.port.name: it.array(flat, padded) for it, flat in zip(self.feeds, batches, strict=True)}
        try:
            outputs = self.program.run(inputs)
        except ValueError as error:
            error.add_note(f"  on rows of {_columns([name for feed in self.feeds for name in feed.names])}")
            raise
        return {it.name: it.array(outputs[it.port.name], padded)[:rows] for it in self.results}


def _feeds(
    program: Program, inputs: Mapping[str, str | Sequence[str]], shapes: Mapping[str, Sequence[int]]
) -> list[_Feed]:
    _check_names("input", [*inputs, *shapes], program.inputs)
    feeds = []
    for port in program.inputs:
        if port.is_optional and port.name not in inputs:
            continue
        if port.is_sequence or port.shape == () or "complex" in port.dtype:
            raise ValueError(f"input {port.name!r} is not a tensor of real numbers with an axis for the rows")
        shape = shapes.get(port.name, port.shape[1:] if port.shape else ["?"])
        sizes = tuple(int(size) for size in shape if not isinstance(size, str))
        if len(sizes) < len(shape):
            raise ValueError(f"the rows of input {port.name!r} have shape {list(shape)}: give it in `shapes`")
        names = inputs.get(port.name, port.name)
        feeds.append(_Feed(port, (names,) if isinstance(names, str) else tuple(names), sizes))
    if not feeds:
        raise ValueError("the model takes no input from the rows")
    return feeds


def _results(program: Program, outputs: Mapping[str, str] | None, columns: list[str]) -> list[_Result]:
    ports = {port.name: port for port in program.outputs}
    chosen = outputs or {name: name for name in ports}
    _check_names("output", list(chosen), program.outputs)
    # Spark compares names without their case.
    taken, results = {name.lower() for name in columns}, []
    for output, name in chosen.items():
        if name.lower() in taken:
            raise ValueError(f"a column is named {name!r} already: rename output {output!r} in `outputs`")
        carrier = next(_carriers(ports[output]), None)
        if carrier is None:
            raise ValueError(f"no column can hold {ports[output]}: choose the others in `outputs`")
        taken.add(name.lower())
        results.append(_Result(ports[output], name, carrier))
    return results


def _carriers(port: Port) -> Iterator[str]:
    if not (port.is_sequence or port.is_optional):
        yield from (carrier for carrier, (_, fitting) in _CARRIERS.items() if port.dtype in fitting)
        if "float" in port.dtype:
            yield "float32"


def _check_names(role: str, names: list[str], ports: Sequence[Port]) -> None:
    known = [port.name for port in ports]
    for name in names:
        if name not in known:
            raise ValueError(f"no {role} is named {name!r}; the {role}s are {known}")


def _batch_rows(program: Program, feeds: list[_Feed]) -> tuple[int, bool]:
    """The most rows whose estimate fits in a batch's share of memory, and whether the model fixes them."""
    firsts = (feed.port.shape[0] for feed in feeds if feed.port.shape)
    fixed = next((size for size in firsts if isinstance(size, int)), None)

    def need(rows: int) -> int:
        estimate = program.estimate({feed.port.name: (rows, *feed.shape) for feed in feeds})
        return estimate.peak_bytes - estimate.weights

    least = program.estimate({feed.port.name: (fixed or 1, *feed.shape) for feed in feeds})
    room = _BATCH_BYTES
    if program.memory_limit is not None:
        if least.peak_bytes - least.inputs > program.memory_limit:
            raise MemoryError(f"the smallest batch needs more than {program.memory_limit} bytes:\n{least}")
        room = min(room, program.memory_limit - least.weights)
    if fixed:
        return fixed, True
    return max(1, bisect_right(range(1, _MOST_ROWS + 1), room, key=need)), False
