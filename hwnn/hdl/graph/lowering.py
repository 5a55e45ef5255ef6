"""From a model to its circuit: input encoding, layers, and the answer of each task."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hwnn.hdl.graph.circuit import Bits, Circuit, Word, constant, inverse
from hwnn.hdl.graph.heap import clamped, negative, total
from hwnn.hdl.graph.sharing import products
from hwnn.model import Input, Ints, Layer, Model, signed_bits


def whole(model: Model, *, bare: bool) -> Circuit:
    """From a row of readings, or of codes if `bare`, to all that it gives. Recall is unrolled."""
    circuit = Circuit()
    codes = _codes(circuit, model, bare)
    if model.task == "recall":
        scores, changes = codes, []
        for step in range(1, model.max_steps + 1):
            scores, changed = _recall_step(circuit, f"step{step}_", model, scores)
            changes.append(Word.unsigned([changed]))
        answers = {"answer": _sum(circuit, "steps", changes)}
    else:
        scores = _layers(circuit, "", model.layers, codes)
        answers = {} if bare else _answers(circuit, model, codes, scores)
    circuit.outputs = {"scores": [_as_signed(word, model.score_bits) for word in scores]}
    if not bare:
        circuit.outputs.update({name: [bits] for name, bits in answers.items()})
    circuit.prune()
    return circuit


def encoder(model: Model, *, bare: bool) -> Circuit:
    """From a row to the first state of recall."""
    circuit = Circuit()
    circuit.outputs = {"state": [word.bits for word in _codes(circuit, model, bare)]}
    circuit.prune()
    return circuit


def recall_step(model: Model) -> Circuit:
    """From one state to the next, and whether they differ."""
    circuit = Circuit()
    state, changed = _recall_step(circuit, "", model, _codes(circuit, model, bare=True))
    circuit.outputs = {"state": [_fit(word.bits, 1) for word in state], "changed": [[changed]]}
    circuit.prune()
    return circuit


def _codes(circuit: Circuit, model: Model, bare: bool) -> list[Word]:
    ports = [
        circuit.input(model.input_bits if bare else model.reading_bits) for _ in model.row_inputs
    ]
    codes = []
    for number, (bits, channel) in enumerate(zip(ports, model.row_inputs, strict=True)):
        code = bits if bare else _encode(circuit, f"code{number}", bits, channel)
        codes.append(Word.unsigned(_fit(code, channel.top.bit_length()), 0, channel.top))
    return codes


def _encode(circuit: Circuit, name: str, reading: Bits, channel: Input) -> Bits:
    # Above the bits that the range needs, it matters only whether a reading has run out of them.
    kept, sign = signed_bits(channel.lo, channel.hi) - 1, reading[-1]
    upper = reading[kept:-1]
    if len(upper) > 1:
        above = circuit.any(f"{name} far_above", upper)
        if channel.lo < 0:
            below = circuit.any(f"{name} far_below", inverse(upper))
            [above] = circuit.select(f"{name} far", sign, [below ^ 1], [above])
        reading = [*reading[:kept], above, sign]
    word = Word.signed(reading)
    low, high = word.low - channel.lo, word.high - channel.lo
    width = channel.top.bit_length()
    code = clamped(
        circuit, name, [word], -channel.lo, low, high, range(channel.shift, channel.shift + width)
    )
    past = 0
    for place, bit in enumerate(code):
        if channel.top >> place & 1:
            [past] = circuit.select(f"{name} past", bit, [past], [0])
        else:
            past = circuit.any(f"{name} past", [bit, past])
    return circuit.select(name, past, constant(channel.top, width), code)


def _layers(
    circuit: Circuit, prefix: str, layers: Sequence[Layer], words: list[Word]
) -> list[Word]:
    for number, sums in enumerate(_live_sums(layers, words), 1):
        name = f"{prefix}layer{number}"
        terms = products(circuit, f"{name}_shared", words, sums.weights)
        words = [_neuron(circuit, f"{name}_n{n}", sums, n, own) for n, own in enumerate(terms)]
        words = [words[first] for first in sums.firsts]
    return words


class _Sums(NamedTuple):
    """What is left of a layer to compute, and each neuron's range before and after its curve."""

    layer: Layer
    weights: Ints
    bias: Ints
    low: Ints
    high: Ints
    least: Ints
    most: Ints
    firsts: list[int]
    """For each neuron, the first that is just like it."""


def _live_sums(layers: Sequence[Layer], codes: list[Word]) -> list[_Sums]:
    """Constant inputs join the bias. Neurons that are constant or unheard lose their weights."""
    least, most = np.array([(word.low, word.high) for word in codes]).T
    found = []
    for layer in layers:
        up, down, fixed = layer.weights.clip(min=0), layer.weights.clip(max=0), least == most
        low, high = layer.bias + up @ least + down @ most, layer.bias + up @ most + down @ least
        bias = layer.bias + layer.weights @ (least * fixed)
        least, most = layer.activate(low), layer.activate(high)
        weights = layer.weights * ~fixed * (least != most)[:, None]
        seen: dict[bytes, int] = {}
        rows = np.column_stack([weights, bias, layer.shift, least])
        firsts = [seen.setdefault(row.tobytes(), n) for n, row in enumerate(rows)]
        found.append(_Sums(layer, weights, bias, low, high, least, most, firsts))
    for earlier, later in reversed(list(pairwise(found))):
        heard = np.isin(
            range(len(earlier.firsts)), np.compress(later.weights.any(axis=0), earlier.firsts)
        )
        earlier.weights[~heard] = 0
    return found


def _neuron(circuit: Circuit, name: str, sums: _Sums, n: int, terms: list[Word]) -> Word:
    layer = sums.layer
    bias, low, high, least, most = (int(values[n]) for values in sums[2:7])
    if not terms:
        return Word([], least, least, least)
    if layer.top is None:
        bits = total(circuit, f"{name} sum", terms, bias, low, high)
        return Word.signed(bits)._replace(low=low, high=high)
    shift = int(layer.shift[n])
    if layer.top == 1:
        step = 1 << shift
        bits = [negative(circuit, f"{name} off", terms, bias - step, low - step, high - step) ^ 1]
    else:
        kept = range(shift, shift + min(high >> shift, layer.top).bit_length())
        bits = clamped(circuit, name, terms, bias, low, high, kept)
    if layer.table is not None:
        bits = circuit.lookup(f"{name} curve", bits, layer.table.tolist(), most.bit_length())
    return Word.unsigned(_fit(bits, most.bit_length()), least, most)


def _recall_step(
    circuit: Circuit, prefix: str, model: Model, state: list[Word]
) -> tuple[list[Word], int]:
    after = [_as_unsigned(word) for word in _layers(circuit, prefix, model.layers, state)]
    flips = []
    for old, new in zip(state, after, strict=True):
        [x], [y] = _fit(old.bits, 1), _fit(new.bits, 1)
        flips += circuit.select(f"{prefix}state flipped", x, [y ^ 1], [y])
    return after, circuit.any(f"{prefix}state changed", flips)


def _answers(
    circuit: Circuit, model: Model, codes: list[Word], scores: list[Word]
) -> dict[str, Bits]:
    threshold = Word([], *[model.threshold] * 3)
    if model.task == "anomaly":
        distance = _distance(circuit, codes, scores)
        flag = _greater(circuit, "anomalous", Word.unsigned(distance), threshold)
        return {"answer": [flag], "distance": distance}
    if not model.has_classes:
        return {}
    if len(scores) == 1:
        return {"answer": [_greater(circuit, "answer", scores[0], threshold)]}
    return {"answer": _argmax(circuit, scores)}


def _distance(circuit: Circuit, codes: list[Word], scores: list[Word]) -> Bits:
    terms = []
    for number, (code, score) in enumerate(zip(codes, scores, strict=True)):
        low, high = score.low - code.high, score.high - code.low
        *size, sign = total(circuit, f"error{number}", [score, -code], 0, low, high)
        # The size of a negative number is its inverse plus one.
        size = circuit.select(f"error{number} size", sign, inverse(size), size)
        terms += [Word.unsigned(size, 0, max(high, ~low)), Word.unsigned([sign])]
    most = sum(max(s.high - c.low, c.high - s.low) for c, s in zip(codes, scores, strict=True))
    return total(circuit, "distance", terms, 0, 0, most)[:-1]


def _argmax(circuit: Circuit, scores: list[Word]) -> Bits:
    """A knock-out in which the later of two needs the higher score."""
    width = (len(scores) - 1).bit_length()
    players = [(score, constant(index, width)) for index, score in enumerate(scores)]
    while len(players) > 1:
        winners = []
        for (x, x_index), (y, y_index) in zip(players[::2], players[1::2], strict=False):
            later = _greater(circuit, "argmax beats", y, x)
            low, high = max(x.low, y.low), max(x.high, y.high)
            size = signed_bits(low, high)
            bits = circuit.select("argmax best", later, _as_signed(y, size), _as_signed(x, size))
            best = Word.signed(bits)._replace(low=low, high=high)
            winners.append((best, circuit.select("argmax index", later, y_index, x_index)))
        players = winners + players[2 * len(winners) :]
    return players[0][1]


def _greater(circuit: Circuit, name: str, x: Word, y: Word) -> int:
    return negative(circuit, name, [y, -x], 0, y.low - x.high, y.high - x.low)


def _sum(circuit: Circuit, name: str, words: list[Word]) -> Bits:
    return total(circuit, name, words, 0, 0, sum(word.high for word in words))[:-1]


def _fit(bits: Bits, width: int) -> Bits:
    return (bits + [0] * width)[:width]


def _as_unsigned(word: Word) -> Word:
    return word if word.bits else Word.unsigned(constant(word.offset, 1), word.low, word.high)


def _as_signed(word: Word, width: int) -> Bits:
    """The two's complement of a word that is constant, unsigned or signed."""
    if not word.bits:
        return constant(word.offset, width)
    if not word.offset:
        return _fit(word.bits, width)
    return (word.bits[:-1] + [word.bits[-1] ^ 1] * width)[:width]
