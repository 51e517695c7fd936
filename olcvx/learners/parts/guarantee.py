"""A driver's bound against a comparator, from what its states have added up."""

from collections.abc import Sequence
from math import isfinite, nan
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.learners.parts.driver import VALUE_ROUNDING, Driver, Rule, divergence
from olcvx.learners.parts.records import Comparator, ComparatorTerm, Entry, stability_since
from olcvx.solvers.base import Step

# A run keeps each round's objective, for the pictures, up to this many entries in it.
DRAWN_ENTRIES = 64
# How nearly a step lies in K, which shows where the bound against one is an identity.
_STEP_TOLERANCE = 1e-10


def entry_of(driver: Driver, rule: Rule, state: Any) -> Entry:
    """What a `Run` keeps of this state."""
    return Entry(
        nan if state.stability is None else state.stability,
        state.weight,
        rule.objective(state) if state.total.size <= DRAWN_ENTRIES else None,
        state.step if driver.form == "greedy" else None,
        slope=state.slope,
        restarts=int(state.restart is not None),
    )


def comparator_term(driver: Driver, rule: Rule, start: Any, end: Any, u: Array) -> ComparatorTerm:
    """What comparing with u adds to the bound between two states, with no restart between."""
    point, value = _finite_comparator(driver, rule, end, u)
    size, offset = driver.height(point, value), _offset(driver, rule, start, end, point, value)
    return ComparatorTerm(size, offset, None if point is u else point)


def _finite_comparator(driver: Driver, rule: Rule, end: Any, u: Array) -> tuple[Array, float]:
    """u and R there or, where R is not finite at u, the last leader in its place."""
    if isfinite(value := driver.minimizer.value_at(u)):
        return u, value
    leader = driver.leader(rule, end)
    return leader.point, leader.value


def _offset(driver: Driver, rule: Rule, start: Any, end: Any, point: Array, value: float) -> float:
    """How far a point was behind the leader at the start, and the metric's growth at it since."""
    objective, offset = rule.objective(start), end.growth_since(start, point)
    cost, weight, count, metric = objective
    if not (cost.any() or count or (metric is not None and metric.any())):
        return offset
    first = driver.leader(rule, start)
    if driver.form == "greedy":
        return weight and weight * (divergence(point, value, first) - driver.height(point, value))
    # R(u) itself is in the size, so the weight's share of the objective is left out.
    offset += driver.minimizer.excess(objective._replace(weight=0), Step(point, 0, None, 0), first)
    return offset + first.gap - (weight and weight * driver.height(first.point, first.value))


def proved_bound(
    driver: Driver, rule: Rule, start: Any, end: Any, entries: Sequence[Entry], u: Comparator
) -> Array | None:
    """A bound on the regret since the state `start`, at each of `entries[1:]`."""
    curve = stability_since(entries)
    if not np.isfinite(curve).all():
        return None
    if u.moves:
        return _dynamic_bound(driver, end, entries, u, curve) if driver.form == "greedy" else None
    point, value = _finite_comparator(driver, rule, end, u.points)
    size = driver.height(point, value)
    if entries[-1].restarts == entries[0].restarts:
        offsets = [_offset(driver, rule, start, end, point, value)]
    else:  # the rounds before the restart and those after it are bounded apart
        dropped, fresh = (end.replace(leader=None, **fields) for fields in end.restart)
        offsets = [_offset(driver, rule, start, dropped, point, value)]
        carried = offsets[0] + (dropped.weight and dropped.weight * size)
        offsets.append(carried + _offset(driver, rule, fresh, end, point, value))
    # At weight 0 the comparator's size does not count, though it may be infinite.
    curve += [
        offsets[entry.restarts - entries[0].restarts]
        + (entry.weight and entry.weight * size)
        + _slope_term(entries[0], entry, point)
        for entry in entries[1:]
    ]
    if point is not u.points:  # the bound grows by what that point loses to the comparator
        assert u.regret_to is not None
        curve += u.regret_to(u.points) - u.regret_to(point)
        curve += _STEP_TOLERANCE * np.abs(curve)
    return curve


def _dynamic_bound(
    driver: Driver, end: Any, entries: Sequence[Entry], u: Comparator, curve: Array
) -> Array | None:
    """Mirror descent's bound on dynamic regret, which telescopes but for the comparator's moves."""
    terms, earlier = np.diff(curve, prepend=0), None
    for t, (point, before, after) in enumerate(zip(u.points, entries, entries[1:], strict=False)):
        if not isfinite(value := driver.minimizer.value_at(point)):
            return None
        weight = before.weight
        if after.restarts > before.restarts:
            weight, earlier = end.restart[1]["weight"], None
        terms[t] += (after.weight - weight) * driver.height(point, value)
        terms[t] += _slope_term(before, after, point)
        if weight:
            assert after.step is not None
            move = divergence(point, value, after.step)
            move -= divergence(*earlier, after.step) if earlier else 0.0
            terms[t] += weight * (move + VALUE_ROUNDING * abs(value))
        earlier = point, value
    return np.cumsum(terms)


def _slope_term(before: Entry, after: Entry, point: Array) -> float:
    if after.slope is None or after.slope is before.slope:
        return 0.0
    change = after.slope if before.slope is None else after.slope - before.slope
    return float(change @ point + VALUE_ROUNDING * np.abs(after.slope) @ np.abs(point))
