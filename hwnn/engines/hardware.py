"""What the three hardware engines share: rows as beats, and results as integers again."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from amaranth.hdl import Shape
from amaranth.lib import data
from numpy.typing import NDArray

from hwnn import hdl
from hwnn.engines.base import Engine, Job, Result
from hwnn.hdl import ports
from hwnn.model import Ints, Model, Outcome
from hwnn.options import Options

Bytes = NDArray[np.uint8]
"""A payload in each row, the lowest byte first."""


@dataclass(frozen=True, eq=False)
class Stimulus:
    job: Job
    stalls: int
    reset_after: int
    restored: Ints

    @property
    def rows(self) -> int:
        return len(self.job.readings)

    @property
    def beats_per_row(self) -> int:
        return self.job.model.n_inputs if self.job.options.arch == "serial" else 1

    @cached_property
    def beat_bits(self) -> int:
        return Shape.cast(ports.input_layout(self.job.model, self.job.options)).width

    @cached_property
    def result(self) -> data.StructLayout:
        return ports.output_layout(self.job.model, self.job.options)

    @property
    def learnt_shape(self) -> tuple[int, int]:
        """The neurons to read back after the last row, and the values of each."""
        last = self.job.model.layers[-1]
        return (0 if self.job.classes is None else last.neurons), last.inputs + 1

    @cached_property
    def patience(self) -> int:
        """More cycles than a working core can pass without moving a beat."""
        model, options = self.job.model, self.job.options
        cycles = hdl.cost(model, options).latency if options.arch == "serial" else 0
        return 2 * cycles + 100 * sum(model.shape) + 300 * model.max_steps + 10_000

    def beats(self) -> Bytes:
        job = self.job
        values = job.codes if job.options.bare else job.readings
        width = ports.reading_shape(job.model, job.options).width
        if job.options.learn:
            classes = np.full(self.rows, -1) if job.classes is None else job.classes
            lesson = np.where(classes < 0, 0, classes | 1 << self.beat_bits - 1 - width)
            values = values % 2**width
            values[:, -1] |= lesson << width
            width = self.beat_bits
        octets = np.ascontiguousarray(values, "<i8").view(np.uint8).reshape(*values.shape, 8)
        bits = np.unpackbits(octets, axis=-1, count=width, bitorder="little")
        return np.packbits(bits.reshape(-1, self.beat_bits), axis=1, bitorder="little")

    def outcome(self, results: Bytes) -> Outcome:
        bits = np.unpackbits(results, axis=1, bitorder="little")
        found = {}
        for name, field in self.result:
            part = bits[:, field.offset : field.offset + field.width]
            if isinstance(field.shape, data.ArrayLayout):
                part = part.reshape(len(bits), field.shape.length, field.shape.elem_shape.width)
            worth = 1 << np.arange(part.shape[-1])
            worth[-1] *= -1 if name == "scores" else 1
            found[name] = np.einsum("...b,b->...", part, worth)
        return Outcome(found["scores"], found.get("answer"), found.get("distance"))


@dataclass(frozen=True, eq=False, kw_only=True)
class Trace:
    """What a test bench saw."""

    results: Bytes
    loaded: Ints
    """The cycle in which each row's last beat was taken."""
    given: Ints
    """The cycle in which each result was taken."""
    learnt: Ints


class HardwareEngine(Engine):
    """A simulator of cores, whose test bench can also make their life hard.

    `stalls` is the percentage of cycles in which each stream is held up. With `reset_after`, the
    core first takes the rows for that many cycles, learning nothing, and is then reset. A learning
    core is first given the weights `restored`, laid out as `Result.learnt` is.
    """

    language = "verilog"
    seconds_per_cycle: float
    """Roughly what a cycle takes, apart from the core's logic."""
    seconds_per_cell: dict[str, float]
    """Roughly what each logic cell of either architecture adds to that."""

    def __init__(
        self, *, stalls: int = 0, reset_after: int = 0, restored: Ints | None = None
    ) -> None:
        self.stalls, self.reset_after = stalls, reset_after
        self.restored = np.zeros((0, 0), np.int64) if restored is None else restored

    def rows_per_second(self, model: Model, options: Options) -> float:
        if options.arch == "serial":
            cost = hdl.cost(model, options)
            cycles, cells = cost.interval, cost.cells + 30 * cost.dsps
        else:
            # The exact size would take as long to find as a quick check may take in all.
            digits = sum(x.nonzero_weights * (x.weight_bits + 2) for x in model.layers)
            cycles, cells = max(model.max_steps, 1), digits + 20 * sum(model.shape)
        if options.learn:
            cycles += 10 * model.layers[-1].inputs
        if options.bus == "wishbone":
            cycles += 4 * (model.n_inputs + model.n_outputs)
        return 1 / (cycles * (self.seconds_per_cycle + cells * self.seconds_per_cell[options.arch]))

    def run(self, job: Job) -> Result:
        stimulus = self._stimulus(job)
        trace = self.simulate(stimulus)
        begun = trace.loaded
        if job.options.arch == "serial":
            # A row that was loaded early waits until the result before it has been taken.
            begun = np.maximum(begun, np.concatenate([[0], trace.given])[:-1])
        return Result(
            outcome=stimulus.outcome(trace.results),
            cycles=None if job.options.bus or self.stalls else trace.given - begun,
            learnt=None if job.classes is None else trace.learnt.reshape(stimulus.learnt_shape),
        )

    def trace(self, job: Job) -> Trace:
        return self.simulate(self._stimulus(job))

    def _stimulus(self, job: Job) -> Stimulus:
        return Stimulus(job, self.stalls, self.reset_after, self.restored)

    @abstractmethod
    def simulate(self, stimulus: Stimulus) -> Trace:
        """Raise `VerificationError` if the core stops answering or gives an unknown bit."""
