"""Table kernels for pruned layers: a neuron at a time, stepping from one used input to the next."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from hwnn.c.avr.assembly import Code, Pool, Registers, X, Y, Z, bytes_for, counter_bytes
from hwnn.c.avr.frame import point
from hwnn.c.avr.neurons import Finisher, Neurons
from hwnn.model import Ints, signed_bits

_DENSEST = 0.75
"""Past this share of non-zero weights, a dense table is always better."""


def sparse_kernels(neurons: Neurons) -> Iterator[Code]:
    weights = neurons.weights
    if np.count_nonzero(weights) > _DENSEST * weights.size:
        return
    bits, finisher = signed_bits(weights.min(), weights.max()), Finisher(neurons)
    yield _Pairs(neurons, finisher, 8 if bits <= 8 else 16).emit()
    if bits <= 4:
        yield _Pairs(neurons, finisher, 4).emit()
    if bits <= 8 and neurons.stage.input_bytes == 1:
        grouped = _Grouped(neurons, finisher)
        if max(map(len, grouped.groups)) < 256:
            yield grouped.emit()


class _Sparse:
    name: str
    weight, scratch = 18, 19
    x = (20, 21)
    left = (22, 23)
    neurons_left = (24, 25)

    def __init__(self, neurons: Neurons, finisher: Finisher) -> None:
        self.neurons, self.finisher = neurons, finisher
        self.pool = Pool([*range(18, 26), *X, *Y, *Z])
        self.total = self.pool.take(finisher.width)
        self.first_input = self.pool.take(2)

    def rows(self) -> list[bytes]:
        """Each neuron's part of the table."""
        raise NotImplementedError

    def accumulate(self, code: Code) -> None:
        raise NotImplementedError

    def emit(self) -> Code:
        neurons, count = self.neurons, len(self.neurons.span)
        code = neurons.begin(self.name)
        rows = zip(self.rows(), self.finisher.records, strict=True)
        table = b"".join(row + record.tobytes() for row, record in rows)
        code.table(neurons.table_label, f"Layer {neurons.stage.number}", len(table), lambda: table)
        point(code, X, neurons.source)
        code.move(self.first_input, X)
        point(code, Y, neurons.target, neurons.span.start * neurons.output_bytes)
        code.point_at_table(neurons.table_label, self.scratch)
        with code.loop(1, self.neurons_left[: counter_bytes(count)], count):
            code.load(self.total, 0)
            self.accumulate(code)
            self.finisher.emit(code, self.total, self.x[: self.finisher.scratch_bytes], count)
        code.place_subroutines()
        return code


class _Pairs(_Sparse):
    """Each entry is a gap to step over and a weight. With 4-bit weights the two share a byte."""

    def __init__(self, neurons: Neurons, finisher: Finisher, bits: int) -> None:
        super().__init__(neurons, finisher)
        self.bits, self.name = bits, f"sparse {bits}-bit table"
        self.entries = [self._entries(row) for row in neurons.weights]
        self.count_bytes = counter_bytes(max(len(gaps) for gaps, _ in self.entries))

    def _entries(self, row: Ints) -> tuple[Ints, Ints]:
        """Zero weights bridge the gaps that are too long for one entry."""
        size = self.neurons.stage.input_bytes
        stride = (15 if self.bits == 4 else 255) // size + 1
        used = np.flatnonzero(row) if row.any() else np.zeros(1, np.int64)
        bridges, gap = np.divmod(np.diff(used, prepend=-1) - 1, stride)
        places = np.cumsum(bridges + 1) - 1
        gaps, weights = np.full(places[-1] + 1, stride - 1), np.zeros(places[-1] + 1, np.int64)
        gaps[places], weights[places] = gap, row[used]
        return gaps * size, weights

    def rows(self) -> list[bytes]:
        rows = []
        for gaps, weights in self.entries:
            columns = {4: [(weights + 8) << 4 | gaps], 8: [gaps, weights]}.get(
                self.bits, [gaps, weights, weights >> 8]
            )
            count = len(gaps).to_bytes(2, "little")[: self.count_bytes]
            rows.append(count + np.column_stack(columns).astype(np.uint8).tobytes())
        return rows

    def accumulate(self, code: Code) -> None:
        left, x = self.left[: self.count_bytes], self.x[: self.neurons.stage.input_bytes]
        code.move(X, self.first_input)
        code.fetch(*left)
        code.label(2)
        with code.times(sum(len(gaps) for gaps, _ in self.entries)):
            code.fetch(self.scratch)
            if self.bits == 4:
                code("mov", self.weight, self.scratch)
                code("andi", self.scratch, "15")
                code("swap", self.weight)
                code("andi", self.weight, "15")
                code("subi", self.weight, "8")
            code.add(X, [self.scratch])
            code.read(x, "X")
            if self.bits == 16:
                code.fetch(self.weight)
                code.multiply_add(self.total, self.weight, x)
            if self.bits > 4:
                code.fetch(self.weight)
            code.multiply_add(self.total[self.bits // 16 :], self.weight, x, self.scratch)
            code.count_down(left)
            code.repeat("brne", 2, len(self.entries))


class _Grouped(_Sparse):
    """Inputs with the same weight are summed first and multiplied once, so each takes one byte.

    A group is its size, its first input's page if there are several, its gaps and its weight.
    """

    name = "grouped sparse table"

    def __init__(self, neurons: Neurons, finisher: Finisher) -> None:
        super().__init__(neurons, finisher)
        self.groups = [_groups(row) for row in neurons.weights]
        self.paged = neurons.weights.shape[1] > 256
        self.top = int(neurons.stage.bounds.input_tops.max())
        self.sizes = np.array([len(inputs) for row in self.groups for _, inputs in row])

    def rows(self) -> list[bytes]:
        rows = []
        for groups in self.groups:
            row = [len(groups)]
            for weight, inputs in groups:
                page = [inputs[0] >> 8] if self.paged else []
                gaps = [b - a for a, b in pairwise(inputs)]
                row += [len(inputs), *page, inputs[0] & 255, *gaps, weight & 255]
            rows.append(bytes(row))
        return rows

    def accumulate(self, code: Code) -> None:
        groups_left, left = self.left
        group_sum = self.x[: bytes_for(self.sizes.max() * self.top)]
        sizes, count = self.sizes, len(self.sizes)
        code.fetch(groups_left)
        code.label(2)
        with code.times(count):
            code.fetch(left)
            code.move(X, self.first_input)
            if self.paged:
                code.fetch(0)
                code("add", X[1], 0)
            code.load(group_sum, 0)
            for run in (1, 2):
                odd = int(np.count_nonzero(sizes & run))
                code("lsr", left)
                code.branch("brcc", "3f", count - odd)
                with code.times(odd):
                    self._add_inputs(code, group_sum, run)
                code.label(3)
            long = int(np.count_nonzero(sizes >> 2))
            code("tst", left)
            code.branch("breq", "5f", count - long)
            code.label(4)
            with code.times((sizes >> 2).sum()):
                self._add_inputs(code, group_sum, 4)
                code("dec", left)
                code.repeat("brne", 4, long)
            code.label(5)
            code.fetch(self.weight)
            code.multiply_add(self.total, self.weight, group_sum, self.scratch)
            code("dec", groups_left)
            code.repeat("brne", 2, len(self.groups))

    def _add_inputs(self, code: Code, group_sum: Registers, count: int) -> None:
        """Narrow inputs first add up in one byte, which saves their carries."""
        batch = min(count, 4 if self.top < 64 else 2 if self.top < 128 else 1)
        for index in range(count):
            code.fetch(0)
            code.add(X, [0])
            code("ld", 0 if index % batch else 1, "X")
            if index % batch:
                code("add", 1, 0)
            if index % batch == batch - 1:
                code.add(group_sum, [1])


def _groups(row: Ints) -> list[tuple[int, list[int]]]:
    """Each weight with its inputs, split wherever a gap or a count would pass one byte."""
    used = np.flatnonzero(row)
    used = used[np.argsort(row[used], kind="stable")]
    groups: list[tuple[int, list[int]]] = []
    for weight, index in zip(row[used].tolist(), used.tolist(), strict=True):
        last_weight, inputs = groups[-1] if groups else (0, [])
        if weight == last_weight and index - inputs[-1] < 256 and len(inputs) < 255:
            inputs.append(index)
        else:
            groups.append((weight, [index]))
    return groups or [(0, [0])]
