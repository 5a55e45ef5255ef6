"""What a small network learns from: the real rows, or many more that a large network labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hwnn.network import Floats, Network
from hwnn.quantize import sample_rows
from hwnn.training.batches import Batches
from hwnn.training.descent import Descent, random_network
from hwnn.training.problem import Problem
from hwnn.training.splits import Rows

_MOST_INVENTED_ROWS, _MOST_INVENTED_READINGS = 60_000, 2**22
_NEIGHBOURS = 8
_NOISE = 0.1
_BATCH = 256
_CHUNK_READINGS = 2**16
# Toward neighbours, in all directions, and the teacher's share of each target.
_INVENTIONS = ((0.4, 0.08, 0.7), (0.7, 0.2, 1.0))


@dataclass(frozen=True, eq=False)
class Lessons:
    X: Floats
    wanted: Floats
    epoch: Rows
    """The rows of `X` to learn from. One of a rare class comes several times."""
    noise: float = 0.0
    """What is added afresh to each reading, as a share of its input's deviation."""


def real(problem: Problem, among: Rows, *, noisy: bool) -> Lessons:
    wanted = problem.loss.wanted(problem.targets)
    epoch = np.repeat(among, problem.repeats[among])
    return Lessons(problem.data.X, wanted, epoch, _NOISE * noisy)


def invented(problem: Problem, among: Rows, rng: np.random.Generator) -> list[Lessons]:
    """Rows near the real ones, and rows further off. None where real rows are plenty."""
    width = max(problem.data.X.shape[1], problem.outputs)
    count = min(_MOST_INVENTED_ROWS, _MOST_INVENTED_READINGS // width, 30 * len(among))
    if count < 2 * len(among):
        return []
    teacher = _teacher(problem, among, rng)
    rows, truths = problem.rows[among, :-1], problem.loss.wanted(problem.targets[among])
    others = sample_rows(rows, 4096)
    neighbours = _nearest(rows, others)
    origins = rng.choice(np.repeat(np.arange(len(among)), problem.repeats[among]), count)
    # The difference between two of a row's neighbours lies along the data, as noise does not.
    first, second = neighbours[origins, rng.integers(neighbours.shape[1], size=(2, count))]
    along = others[first] - others[second]
    across = rng.standard_normal(along.shape, np.float32) * rows.std(axis=0)
    low, high, whole = (
        np.tile(x, problem.data.window)
        for x in (problem.ranges.low, problem.ranges.high, problem.ranges.exponents == 0)
    )
    found = []
    for near, far, trust in _INVENTIONS:
        X = (rows[origins] + near * along + far * across) * problem.spread + problem.centre
        X = np.where(whole, np.rint(X), X).clip(low, high)
        wanted = _answers(teacher, problem, X) * trust + truths[origins] * (1 - trust)
        found.append(Lessons(X.astype(np.float32), wanted.astype(np.float32), np.arange(count)))
    return found


def _teacher(problem: Problem, among: Rows, rng: np.random.Generator) -> Network:
    inputs = problem.data.X.shape[1]
    shape = (inputs, 128 if inputs <= 256 else 48, 64, problem.outputs)
    descent = Descent(random_network(shape, "relu", "linear", rng), problem.loss, decay=0.1)
    noise = min(0.2 * (inputs / 16) ** 0.5, 0.4) * problem.is_crisp
    steps = int(np.clip(len(among), 500, 4000))
    batches = Batches(problem, rng, size=128, among=among, noise=noise)
    for step, batch in zip(range(steps), batches, strict=False):
        descent.step(*batch, 0.01 * (1 - step / steps))
    return descent.network()


def _answers(teacher: Network, problem: Problem, X: Floats) -> Floats:
    """Shares of each class, truth values, or standardised targets."""
    pieces = np.array_split((X - problem.centre) / problem.spread, len(X) // 1024 + 1)
    sums = np.concatenate([teacher.sums(piece) for piece in pieces]).T.copy()
    problem.loss.to_gradient(sums, np.zeros_like(sums))  # a gradient is the answer less the target
    return sums.T


def _nearest(rows: Floats, others: Floats) -> Rows:
    count, lengths = min(_NEIGHBOURS, len(others) // 10 + 2), (others * others).sum(axis=1) / 2
    pieces = np.array_split(rows, len(rows) // 256 + 1)
    nearest = [np.argpartition(lengths - x @ others.T, count)[:, :count].copy() for x in pieces]
    return np.sort(np.concatenate(nearest))


class Feed:
    """Endless batches of the lessons as a network sees them: coded, then standardised."""

    def __init__(
        self, problem: Problem, lessons: Lessons, input_bits: int, rng: np.random.Generator
    ) -> None:
        self._lessons, self._rng = lessons, rng
        lowering = problem.sizing.lowering(input_bits)
        X, scale = lessons.X, lowering.scale
        self.size = min(_BATCH, len(lessons.epoch))
        wide = input_bits > 8
        # The last column stands for the 1 that a bias multiplies.
        self._codes = np.zeros((len(X), X.shape[1] + 1), np.uint16 if wide else np.uint8)
        for rows in np.array_split(np.arange(len(X)), X.size // _CHUNK_READINGS + 1):
            self._codes[rows, :-1] = lowering.encoder.codes(X[rows])
        self._gain = np.append(scale.step / problem.spread, 0).astype(np.float32)
        self._offset = np.append((scale.zero - problem.centre) / problem.spread, 1)
        self._batches = self._generate()

    def __next__(self) -> tuple[Floats, Floats]:
        return next(self._batches)

    def narrow(self, used: Floats) -> None:
        """From now on, give only these of the inputs."""
        if not used.all():
            used = np.append(used, True)
            self._codes = self._codes.compress(used, axis=1)
            self._gain, self._offset = self._gain[used], self._offset[used]
            self._batches = self._generate()

    def _generate(self) -> Iterator[tuple[Floats, Floats]]:
        lessons, rng, size, width = self._lessons, self._rng, self.size, len(self._gain)
        count = size * int(np.clip(_CHUNK_READINGS // (size * width), 1, 10))
        # Whole blocks multiply faster than short rows, and fresh noise would be slower still.
        gains = np.tile(self._gain, (count, 1))
        offsets = rng.standard_normal((count + 1024, width), np.float32)
        offsets *= lessons.noise * self._gain * sample_rows(self._codes, 1024).std(axis=0)
        offsets += self._offset
        order = np.empty(0, np.intp)
        while True:
            while len(order) < count:
                order = np.concatenate([order, rng.permutation(lessons.epoch)])
            chosen, order = order[:count], order[count:]
            rows = self._codes.take(chosen, axis=0).astype(np.float32)
            rows *= gains
            rows += offsets[rng.integers(1024) :][:count]
            wanted = lessons.wanted.take(chosen, axis=0)
            for start in range(0, count, size):
                yield rows[start : start + size], wanted[start : start + size]
