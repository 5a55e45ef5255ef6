"""Kernels that take one neuron at a time. They are the smallest for small or pruned layers."""

from collections.abc import Iterator

from hwnn.c.arm.code import HIGH, LOW, TABLE, Place, Words
from hwnn.c.arm.thumb import SUFFIX, Thumb
from hwnn.c.plan import Stage
from hwnn.c.rows import DenseRows, SparseRows, dense_rows, sparse_rows

_INPUT, _OUTPUT, _SUM, _END, _WORD, _WEIGHT, _VALUE = LOW


def row_kernels(core: type[Thumb], stage: Stage, source: Place, sums: int) -> Iterator[Thumb]:
    layouts: list[DenseRows | SparseRows] = [*dense_rows(stage), *sparse_rows(stage)]
    for rows in layouts:
        code = core(rows.title)
        code.tables.append(Words(f"biases and {rows.title}", rows.table_words, rows.table))
        code.point(_OUTPUT, sums)
        with code.loop(stage.layer.neurons, _OUTPUT, 4, HIGH[0], _VALUE):
            code.point(_INPUT, source)
            if isinstance(rows, DenseRows):
                _dense(code, rows, stage.input_bytes)
            else:
                _sparse(code, rows, stage.input_bytes)
            code.store(_SUM, _OUTPUT, 4)
        yield code


def _dense(code: Thumb, rows: DenseRows, size: int) -> None:
    def word(entries: int) -> None:
        code.load(_WORD, TABLE, 4)
        for entry in range(entries):
            code.field(_WEIGHT, _WORD, entry * rows.bits, rows.bits, signed=True)
            code.load(_VALUE, _INPUT, size)
            code.multiply_add(_SUM, _WEIGHT, _VALUE)

    code.load(_SUM, TABLE, 4)
    words, rest = divmod(rows.layer.inputs, rows.entries)
    with code.loop(words, TABLE, 4, _END, _VALUE):
        word(rows.entries)
    if rest:
        word(rest)
    code.forget(_INPUT)


def _sparse(code: Thumb, rows: SparseRows, size: int) -> None:
    code.load_words(TABLE, [_SUM, _END])
    code(f"add r{_END}, r{TABLE}")
    with code.until_equal(int(rows.words.sum())):
        code.load(_WORD, TABLE, 4)
        for first in range(0, rows.entries * rows.bits, rows.bits):
            code.field(_VALUE, _WORD, first, rows.place_bits)
            if rows.has_gaps:
                code(f"add r{_INPUT}, r{_VALUE}")
            offset = "" if rows.has_gaps else f", r{_VALUE}"
            code(f"ldr{SUFFIX[size]} r{_VALUE}, [r{_INPUT}{offset}]")
            code.field(_WEIGHT, _WORD, first + rows.place_bits, rows.weight_bits, signed=True)
            code.multiply_add(_SUM, _WEIGHT, _VALUE)
        code(f"cmp r{TABLE}, r{_END}")
