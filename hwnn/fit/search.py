"""The search: many short trials, then long ones for the few designs that did best.

Each round's trials follow from the rounds before, and never from timing, so the result is the same
for any number of workers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hwnn.fit.designs import Design
from hwnn.fit.study import Study
from hwnn.fit.targets import Target
from hwnn.fit.trials import Candidate, Trial, checkpoint
from hwnn.fit.workers import Workers
from hwnn.progress import progress

_BREADTHS = ((1.0,), (0.5,), (2.0,), (0.8, 0.4), ())
_SHARES_ON_SHOW = (1 / 2, 1 / 4, 1 / 8)
_WIDE = 200
"""Inputs, past which a step takes so long that there are fewer long trials."""
_ENOUGH_TO_JUDGE = 100
"""Fewer validation rows cannot tell one good run from another."""
_WORTH_OF_PRICE = 0.02
"""Twice the price must lower the loss by more than 1.4%, which is far less than its noise."""


class Search:
    def __init__(self, study: Study, targets: Sequence[Target], workers: Workers) -> None:
        self.study, self._targets, self._workers = study, targets, workers
        self.candidates: list[Candidate] = []
        self._trials = 0
        self._min_score = targets[0].budget.min_score
        # A curve takes more steps to get right than a boundary does.
        per_row = 3 if study.problem and study.problem.is_crisp else 10
        self._long = int(np.clip(per_row * len(study.data), 2000, 10_000))
        self._is_wide = study.data.X.shape[1] > _WIDE
        self._short = max(self._long // (8 if self._is_wide else 3), 800)

    def run(self) -> None:
        if self.study.problem is None:
            self._round("Trying widths", self._ordinary_widths())
            return
        trials = self._first_trials()
        if self._min_score is None:
            self._find_the_best(trials)
        else:
            self._find_the_cheapest(trials)

    def ranked(self) -> list[Candidate]:
        """Those that are within the budget, the most wanted first."""
        fitting = best_first(self.candidates)
        if self._min_score is None:
            return fitting
        good = [x for x in fitting if x.verdict.score >= self._min_score]
        safe = sorted(filter(self._is_safely_good, good), key=_cheapness)
        return safe + sorted((x for x in good if x not in safe), key=lambda x: -x.verdict.score)

    def _is_safely_good(self, candidate: Candidate) -> bool:
        """The cheapest to pass would be a lucky one, so it must pass with something to spare."""
        metric, score, _ = candidate.verdict
        least = self._min_score or 0
        return candidate.bill.fits and score >= min(least + self.study.doubt(metric, least), 1)

    def _round(self, label: str, trials: Iterable[Trial]) -> list[Candidate]:
        """The round's candidates that are within the budget, the most accurate first."""
        numbered = [replace(x, number=n) for n, x in enumerate(trials, self._trials)]
        self._trials += len(numbered)
        before = len(self.candidates)
        if fitting := best_first(self.candidates):
            label += f" (best {fitting[0].verdict.metric} {fitting[0].verdict.score:.3f})"
        with progress(label, len(numbered)) as advance:
            for candidate in self._workers(self.study, numbered):
                self.candidates.append(candidate)
                advance(1)
        return best_first(self.candidates[before:])

    # What is tried

    def _ordinary_widths(self) -> list[Trial]:
        settings = self.study.settings
        choices = [{}, *({"bits": b, "input_bits": max(b, 3)} for b in (6, 4, 3, 2))]
        taken = {key for key in ("bits", "input_bits") if getattr(settings, key) is not None}
        taken |= {"input_bits"} if settings.task == "recall" else set()
        left = dict.fromkeys(tuple(x for x in c.items() if x[0] not in taken) for c in choices)
        return [Trial(target=t, widths=dict(widths)) for t in self._targets for widths in left]

    def _first_trials(self) -> list[Trial]:
        """One for each precision."""
        study, problem, start = self.study, self.study.problem, None
        assert problem is not None
        if problem.settings.task == "anomaly":
            # A wider network would reproduce anomalies too, so only prune the ordinary one.
            self._round("Training", [Trial(target=self._targets[0])])
            assert self.candidates[0].network is not None
            start = checkpoint(problem.standard(self.candidates[0].network))
        lessons = int(len(study.lessons) > 1 and problem.is_crisp)
        return [
            Trial(
                target=t,
                design=Design(precision=p, lessons=lessons),
                steps=self._short,
                start=start,
            )
            for t in self._targets
            for p in dict.fromkeys(
                precision.within(study.settings)
                for precision in (t.precisions if problem.is_crisp else t.fine_precisions)
            )
        ]

    def _ordinary_trials(self) -> list[Trial]:
        """Ordinary training, where its network might fit."""
        study = self.study
        if study.normal is not None or study.problem is None:
            return []
        weights = 32 * (study.data.X.shape[1] + study.problem.outputs)
        roomy = [t for t in self._targets if t.room > 4 * weights or not study.is_split]
        return [Trial(target=target) for target in roomy[:1]]

    def _breadths(self) -> Sequence[tuple[float, ...]]:
        settings = self.study.settings
        if settings.hidden is not None or settings.start is not None or settings.task == "anomaly":
            return []
        layered = settings.activation is not None or settings.activation_bits is not None
        return [x for x in _BREADTHS if x or not layered]

    def _variants(self, leader: Trial) -> list[Trial]:
        """Each differs from the leader in its shape or in what it learns from."""
        design = leader.design
        assert design is not None
        designs = [replace(design, breadth=breadth) for breadth in self._breadths()]
        designs += [replace(design, lessons=n) for n in range(len(self.study.lessons))]
        return [replace(leader, design=other) for other in designs if other != design]

    def _best_designs(self, trials: list[Trial]) -> list[Trial]:
        """Two rounds of short trials. Gives the trials that are worth repeating, best first."""
        found = self._round("Trying widths", [*self._ordinary_trials(), *trials])
        found = [x for x in found if x.trial.design]
        # Where nothing fits, a flatter network still might.
        leader = _again(found[0] if found else min(self._pruned(), key=lambda x: x.bill.load))
        varied = self._round("Trying shapes", self._variants(leader))
        best = [_again(x) for x in best_first([*found, *varied])]
        if not best:
            return []
        # What helped alone is likely to help together.
        designs = [x.design for x in best if x.design and x.target is best[0].target]
        alike = [x for x in designs if x.precision == designs[0].precision]
        assert leader.design is not None
        breadth = next(x for x in (*alike, leader.design) if x.lessons == leader.design.lessons)
        lessons = next(x for x in (*alike, leader.design) if x.breadth == leader.design.breadth)
        both = replace(designs[0], breadth=breadth.breadth, lessons=lessons.lessons)
        return [replace(best[0], design=both), *best]

    def _pruned(self) -> list[Candidate]:
        return sorted((x for x in self.candidates if x.trial.design), key=lambda x: x.trial.number)

    def _find_the_best(self, trials: list[Trial]) -> None:
        if best := self._best_designs(trials):
            # Runs of one design differ about as much as good designs do, so the best get several.
            few = self._is_wide or len(self.study.validation) < _ENOUGH_TO_JUDGE
            places = (0, 1) if few else (0, 0, 0, 0, 1, 1, 2, 3)
            chosen = [best[min(place, len(best) - 1)] for place in places]
            long = [replace(trial, steps=self._long) for trial in chosen]
            size = best_first(self._pruned())[0].taken
            smaller = [replace(best[0], most=size * share) for share in _SHARES_ON_SHOW]
            self._round("Training the best", [*long, *smaller])

    def _find_the_cheapest(self, trials: list[Trial]) -> None:
        first = trials[0]
        assert first.design is not None and self.study.problem is not None
        inputs, outputs = self.study.data.X.shape[1], self.study.problem.outputs
        weight = first.target.prices(first.design).first
        least = weight * (outputs + 4)
        most = max(min(first.target.room, weight * 100 * (inputs + outputs)), 2 * least)
        self._round("Trying sizes", _ladder(first, np.geomspace(least, most, 6)))
        size = self._enough() or most
        if not (best := self._best_designs([replace(x, most=size * 0.7) for x in trials])):
            return
        trial = replace(best[0], steps=self._long // 2, size=None)
        size = self._enough()
        sizes = [size * share for share in (0.35, 0.5, 0.7, 0.85)]
        self._round("Trying sizes", _ladder(trial, sizes if size else [most / 2, most, math.inf]))
        if size := self._enough():
            trial = replace(trial, steps=self._long // (1 + self._is_wide))
            self._round(
                "Training the best", _ladder(trial, size * np.array([0.7, 0.8, 0.87, 0.94]))
            )

    def _enough(self) -> float:
        """The size of the cheapest pruned network that is good enough, or else 0."""
        good = sorted(filter(self._is_safely_good, self._pruned()), key=_cheapness)
        return good[0].taken if good else 0


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    def demerit(x: Candidate) -> tuple[float, int]:
        return (x.verdict.loss + 1e-6) * max(x.bill.price, 1) ** _WORTH_OF_PRICE, x.trial.number

    return sorted((x for x in candidates if x.bill.fits and not x.is_blind), key=demerit)


def _cheapness(candidate: Candidate) -> tuple[float, float, int]:
    return candidate.bill.price, candidate.verdict.loss, candidate.trial.number


def _again(candidate: Candidate) -> Trial:
    return replace(candidate.trial, size=candidate.size)


def _ladder(trial: Trial, sizes: Iterable[float]) -> list[Trial]:
    return [replace(trial, most=float(size)) for size in sizes]
