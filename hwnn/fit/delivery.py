"""From a search to the one model that is delivered, and what is recorded about it."""

from dataclasses import replace
from typing import Any

import numpy as np

from hwnn.data import Dataset
from hwnn.errors import DoesNotFit, warn
from hwnn.fit import confirmation
from hwnn.fit.budget import RAM, Bill, Budget
from hwnn.fit.search import Search, best_first
from hwnn.fit.study import Study
from hwnn.fit.targets import Target, targets_for
from hwnn.fit.trials import Candidate, attempt
from hwnn.fit.workers import Workers
from hwnn.model import Model
from hwnn.progress import progress
from hwnn.training.result import Trained
from hwnn.training.settings import Settings

_MOST_MEASUREMENTS = 4
_MOST_TRADEOFFS = 8
_WITH_A_MARGIN = "estimated, and within the budget by a safe margin"


def learn(
    budget: Budget, workers: Workers, data: Dataset, settings: Settings, rng: np.random.Generator
) -> Trained:
    """With its first two arguments bound, a `hwnn.training.trainer.Rule`."""
    measure = confirmation.can_measure(budget.board)
    targets = [replace(x, rough=True) for x in _targets(budget, data.X.shape[1], measured=measure)]
    with progress("Preparing the search"):
        study = Study.of(data, settings, rng).with_lessons(rng)
    search, notes = Search(study, targets, workers), []
    try:
        search.run()
        chosen, final = _deliver(search, rng, measure=measure, refit=True)
    except KeyboardInterrupt:
        if not search.ranked():
            raise
        count = len(search.candidates)
        notes.append(f"The search was stopped early; this is the best of {count} candidates.")
        warn(f"stopped early; keeping the best of the {count} candidates so far")
        chosen, final = _deliver(search, rng, measure=False, refit=False)
    if "instructions" in final.bill.cost and budget.max_cycles:
        notes.append(
            f"On {budget.board.name}, --max-cycles counts instructions, and some take longer."
        )
    facts = {**_cost_facts(final.bill), "tradeoff": _tradeoff(search, chosen, final)}
    if len(facts["tradeoff"]) > 1 and final.bill.source != _WITH_A_MARGIN:
        notes.append("In the trade-off, the chosen network was measured and the others estimated.")
    return Trained(_fitted(final.model, budget, final.bill), notes=notes, facts=facts)


def if_it_fits(model: Model, budget: Budget) -> Model | None:
    measure = confirmation.can_measure(budget.board)
    for target in _targets(budget, model.n_inputs, measured=measure):
        if (bill := target.bill(model)).fits and (
            bill := _checked(target, model, bill, measure)
        ).fits:
            record = {**model.training, **_cost_facts(bill)}
            return replace(_fitted(model, budget, bill), training=record)
    return None


def _targets(budget: Budget, inputs: int, *, measured: bool) -> list[Target]:
    margins = confirmation.margins(budget.board, measured=measured)
    return [replace(target, margins=margins) for target in targets_for(budget, inputs)]


def _checked(target: Target, model: Model, estimate: Bill, measure: bool) -> Bill:
    if not measure:
        return replace(estimate, source=_WITH_A_MARGIN)
    with progress("Confirming with the real tools"):
        return confirmation.measured(target, model, estimate)


def _deliver(
    search: Search, rng: np.random.Generator, *, measure: bool, refit: bool
) -> tuple[Candidate, Candidate]:
    """The candidate that was chosen, and what became of it."""
    missed = []
    for chosen in search.ranked()[:_MOST_MEASUREMENTS]:
        study, candidate = search.study, chosen
        if refit and study.is_split:
            with progress("Learning from every row"):
                study, candidate = _refitted(study, chosen, rng)
        candidate = _confirmed(study, candidate, measure)
        least = candidate.trial.target.budget.min_score or -np.inf
        if candidate.bill.fits and not candidate.is_blind and candidate.verdict.score >= least:
            return chosen, candidate
        missed.append(candidate)
    raise DoesNotFit(_refusal(missed or search.candidates))


def _refitted(study: Study, chosen: Candidate, rng: np.random.Generator) -> tuple[Study, Candidate]:
    """The same connections learn from the validation rows too, unless that makes them worse."""
    design = chosen.trial.design
    whole = study.with_every_row().with_lessons(rng, invent=bool(design and design.lessons))
    if design and design.lessons >= len(whole.lessons):
        return study, chosen
    again = attempt(whole, replace(chosen.trial, start=chosen.pruned, size=chosen.size))
    better = best_first([again, chosen])[0] is again and again.verdict.score >= chosen.verdict.score
    return (whole, again) if better else (study, chosen)


def _confirmed(study: Study, candidate: Candidate, measure: bool) -> Candidate:
    """Trimmed, if it has to be and can be, until the tools or the margins pass it."""
    target = replace(candidate.trial.target, rough=False)
    if not measure:
        target = replace(target, margins=confirmation.margins(target.budget.board, measured=False))
    for tries in range(1, _MOST_MEASUREMENTS + 1):
        estimate = target.bill(candidate.model)
        bill = _checked(target, candidate.model, estimate, measure)
        if bill.fits or not candidate.frozen or tries == _MOST_MEASUREMENTS:
            break
        margins = dict(target.margins)
        for found, guessed in zip(bill.limits, estimate.limits, strict=True):
            if measure and found.needed > found.allowed:
                error = found.needed / max(guessed.needed, 1) * (1 + 0.005 * tries**2)
                margins[found.key] = margins.get(found.key, 1) * error
        target = replace(target, margins=margins)
        candidate = attempt(study, replace(candidate.trial, target=target, start=candidate.frozen))
        if not candidate.bill.fits:
            return candidate
    return replace(candidate, bill=bill)


def _refusal(candidates: list[Candidate]) -> str:
    candidates = sorted(candidates, key=lambda x: x.trial.number)
    budget = candidates[0].trial.target.budget
    if fitting := best_first(candidates):
        best = max(fitting, key=lambda x: x.verdict.score)
        cost = ", ".join(f"{amount:,} {what}" for what, amount in _main_costs(best.bill).items())
        return (
            f"no network within the budget reached --min-score {budget.min_score:g}; the nearest "
            f"had {best.verdict.metric} {best.verdict.score:.4f} on the validation rows, for "
            f"{cost}; lower --min-score, raise the budget or add rows"
        )
    useful = [x for x in candidates if not x.is_blind] or candidates
    nearest = min(useful, key=lambda x: x.bill.load)
    if not (excesses := nearest.bill.excesses):
        return f"only a network that reads no input fits {budget.board.name}; raise the budget"
    options = dict.fromkeys(
        f"raise {x.option}" if x.option else "choose a larger board" for x in excesses
    )
    return (
        f"no network fits this budget on {budget.board.name}; the nearest needs "
        f"{', and '.join(map(str, excesses))}; {' and '.join(options)}"
    )


def _fitted(model: Model, budget: Budget, bill: Bill) -> Model:
    return replace(model, fitted_for={"board": budget.board.record, **bill.options})


def _cost_facts(bill: Bill) -> dict[str, Any]:
    return {"cost": _keyed(bill.cost), "cost_source": bill.source}


def _keyed(cost: Any) -> dict[str, int]:
    return {what.replace(" ", "_"): int(amount) for what, amount in cost.items()}


def _main_costs(bill: Bill) -> dict[str, int]:
    return {what: amount for what, amount in bill.cost.items() if what != RAM}


def _tradeoff(search: Search, chosen: Candidate, final: Candidate) -> list[dict[str, Any]]:
    """Candidates that no cheaper one beat, far enough apart in price to tell something."""
    front: list[Candidate] = []
    for x in sorted(best_first(search.candidates), key=lambda x: x.bill.price):
        if not front or (
            x.verdict.loss < front[-1].verdict.loss and x.verdict.score > front[-1].verdict.score
        ):
            front.append(x)
    shown = [chosen]
    for x in reversed(front):
        prices = [(x.bill.price, y.bill.price) for y in shown]
        if len(shown) < _MOST_TRADEOFFS and all(min(pair) < 0.8 * max(pair) for pair in prices):
            shown.append(x)
    rows = []
    for x in sorted(shown, key=lambda x: x.bill.price):
        model, bill = (final.model, final.bill) if x is chosen else (x.model, x.bill)
        rows.append(
            {
                "network": "-".join(map(str, model.shape)),
                "weights": sum(layer.nonzero_weights for layer in model.layers),
                **_keyed(_main_costs(bill)),
                f"validation_{x.verdict.metric.replace(' ', '_')}": round(x.verdict.score, 4),
                "chosen": "*" * (x is chosen),
            }
        )
    return rows
