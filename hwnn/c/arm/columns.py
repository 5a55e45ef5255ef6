"""The dense kernel. A block of sums stays in registers while each input meets its weights."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

from hwnn.c.arm.code import HIGH, LOW, TABLE, Place, Shortcut, Slot, Words
from hwnn.c.arm.thumb import Helpers, Thumb
from hwnn.c.packing import PackedLayer, Packing, blockings, packings
from hwnn.c.plan import Stage

_INPUT, _VALUE, *_OTHERS = LOW
_MOST_HOLDERS = 4


def column_kernels(
    core: type[Thumb], stage: Stage, source: Place, sums: int, unrolls: Sequence[int]
) -> Iterator[tuple[Thumb, int, int]]:
    """Each with its lanes, and the words that it writes at `sums`."""
    for packing in packings(stage, most_sums=8, pairs=core.has_pairs):
        if packing.one_product and core.has_pairs:
            continue  # it would save a multiplication that is free here
        for blocks in blockings(stage, packing, _most_sums(core, packing)):
            layer = PackedLayer(stage, packing, blocks)
            for unroll in unrolls:
                for skips in (True, False):
                    code = _kernel(core, layer, source, sums, unroll, skips)
                    yield code, packing.lanes, sum(blocks)


def _most_sums(core: type[Thumb], packing: Packing) -> int:
    holders = 1 if packing.slices > 1 else 2
    return len(_OTHERS) + len(HIGH) - core.helpers_for(packing) - holders


def _kernel(
    core: type[Thumb], layer: PackedLayer, source: Place, sums: int, unroll: int, skips: bool
) -> Thumb:
    stage, packing = layer.stage, layer.packing
    shape = _Shape(packing, layer.runs, stage.layer.inputs, stage.input_bytes, layer.correction)
    shared, saves = _blocks(cast(Any, core), shape, source, sums, unroll, skips)
    code = core(packing.title + " (skips zeros)" * skips).extend(shared)
    code.tables.append(Words(f"biases and {packing.title}", layer.table_words, layer.table))
    if skips:
        code.shortcuts.append(
            Shortcut(saves, lambda trace: layer.idle(trace.inputs), layer.always_idle)
        )
    return code


class _Shape(NamedTuple):
    """All of a layer that its instructions depend on. A search meets the same ones often."""

    packing: Packing
    runs: tuple[tuple[int, int], ...]
    inputs: int
    input_bytes: int
    correction: int


@lru_cache(maxsize=2048, typed=True)
def _blocks(
    core: type[Thumb], shape: _Shape, source: Place, sums: int, unroll: int, skips: bool
) -> tuple[Thumb, int]:
    """The instructions, and how many a step that is skipped saves."""
    packing, runs, inputs, size, correction = shape
    code, saves = core(), 0
    if correction:
        code.point(_INPUT, source)
        code.constant(_VALUE, 0)
        code.add_up(_VALUE, _INPUT, inputs, size, _OTHERS)
        code.forget(_INPUT)
        code.constant(_INPUT, correction)
        code(f"muls r{_VALUE}, r{_INPUT}, r{_VALUE}")
        code.save(Slot.CORRECTION, _VALUE)
    group = 4 // size if packing.pairs else 1
    steps = inputs // group * max(group // 2, 1) + inputs % group
    for count, blocks in runs:
        block = _Block(code, packing, count)
        if blocks > 1:
            code.point(_INPUT, sums)
            code.save(Slot.CURSOR, _INPUT)
        with code.loop(blocks, TABLE, 4 * (count + steps * block.words), Slot.LAST_BLOCK, _VALUE):
            block.begin(source)
            saves += blocks * block.multiply(inputs, size, group, unroll, skips)
            block.end(Slot.CURSOR if blocks > 1 else sums, corrects=bool(correction))
        sums += 4 * count * blocks
    return code, saves


class _Block:
    def __init__(self, code: Thumb, packing: Packing, count: int) -> None:
        self.code, self.packing = code, packing
        self.words = -(-count // packing.slices)
        helpers = code.helpers_for(packing)
        spare = len(_OTHERS) + len(HIGH) - helpers - count
        holders = min(self.words, spare, len(_OTHERS) - helpers, _MOST_HOLDERS)
        if -(-self.words // max(holders - 1, 1)) == -(-self.words // holders):
            holders = max(holders - 1, 1)  # one fewer reads them in as few instructions
        free = [*_OTHERS, *HIGH]
        self.holders = [free.pop(0) for _ in range(holders)]
        self.helpers = Helpers(_VALUE, *(free.pop(0) if n < helpers else None for n in (0, 1)))
        self.sums = sorted(free[:count])
        self.last_input: int | Slot = free[count] if len(free) > count else Slot.END

    def begin(self, source: Place) -> None:
        self.code.load_words(TABLE, self.sums, [_INPUT, _VALUE, *self.holders])
        if self.helpers.mask is not None:
            self.code.constant(self.helpers.mask, self.packing.mask)
        self.code.point(_INPUT, source)

    def multiply(self, inputs: int, size: int, group: int, unroll: int, skips: bool) -> int:
        code, slices = self.code, self.packing.slices

        def word(index: int, holder: int) -> None:
            sums = self.sums[index * slices :][:slices]
            code.multiply_word(holder, sums, self.packing, self.helpers)

        groups, singles = divmod(inputs, group) if self.packing.pairs else (0, inputs)
        parts, saves = max(group // 2, 1), 0
        each = max(unroll // parts, 1)
        for _ in code.repeat(groups, each, _INPUT, 4, self.last_input, _VALUE):
            for part in range(parts):
                code.load_pair(_VALUE, _INPUT, size, part)
                saves = code.step(_VALUE, self.words, self.holders, word, skips=skips)
        for _ in code.repeat(singles, unroll, _INPUT, size, self.last_input, _VALUE):
            code.load(_VALUE, _INPUT, size)
            saves = code.step(_VALUE, self.words, self.holders, word, skips=skips)
        code.forget(_INPUT)
        code.settle(TABLE, _VALUE)
        return saves

    def end(self, place: Place, *, corrects: bool) -> None:
        code, packing = self.code, self.packing
        for holder, held, shift in packing.peels(len(self.sums)):
            code.subtract_shifted(self.sums[holder], self.sums[held], shift, _VALUE)
        if corrects:
            code.point(_VALUE, Slot.CORRECTION)
            for index, register in enumerate(self.sums):
                if not packing.is_signed(index % packing.slices):
                    code(f"add r{register}, r{_VALUE}")
        code.point(_INPUT, place)
        code.store_words(_INPUT, self.sums, [_VALUE, *self.holders])
        if isinstance(place, Slot):
            code.save(place, _INPUT)
