"""A primal-dual interior-point method (Mehrotra, 1992), from any start.

It pairs a price with a slack for each inequality, and for each edge of an atom's domain, since an
atom may lose all its weight. Curved cones are only smoothed by μ, which takes one
eigendecomposition where scaling takes several. Semismooth Newton steps finish the work.
"""

from numpy import inf, sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.conditions import Conditions, Point, restore, right_side, save, take_away
from olcvx.kernel.cones import split_number
from olcvx.kernel.semismooth import Semismooth
from olcvx.kernel.structs import Floats, Routine, Struct
from olcvx.kernel.vectors import add_multiple, clip, copy, dot, fill, scale

_MOST_STEPS = 120
# The path is given up where this many steps do not halve μ.
_PATIENCE = 12
# Newton steps are first tried at this μ, then each time that it has fallen so, down to the last.
_FIRST_GOAL, _GOAL_FALL, _LAST_GOAL = 1e-8, 1e-3, 1e-17
# A step goes at most this share of the way to where a price or a slack is zero.
_TO_BOUNDARY = 0.99
# Before the predictor has its say, μ is to fall to a share between these.
_LEAST_CENTRING, _MOST_CENTRING = 0.02, 0.5
# A step that is shorter gets up to so many corrections (Gondzio, 1996), if each adds this factor.
_SHORT, _CORRECTIONS, _WORTHWHILE = 0.7, 2, 1.05
# A correction brings the products within this factor of their aim.
_SPREAD = 10.0
# μ stays above the square of this share of the error.
_LAG = 0.3
# While the error is above the first, a curved row's price falls by at most the second share.
_FAR, _MOST_FALL = 1e-2, 0.6
# A step that raises the error is cut to this share, up to so many times.
_CUT, _MOST_CUTS = 0.4, 3
# A slack starts at no less than this share of μ.
_LEAST_SLACK = 1e-8


class Direction(Struct):
    solution: Floats
    """What to take away from the unknowns and y."""
    prices: Floats
    slacks: Floats


class Path(Struct):
    follow: Routine
    """Starts from conditions that were evaluated with no smoothing, and ends in `finish`."""
    conditions: Conditions
    finish: Semismooth
    first_mu: float
    depth: float
    """A factor on the goals for μ, since small multipliers show the active set only late."""
    products: Floats
    """What each price times its slack should become."""
    direction: Direction
    trial: Direction
    last: Point
    last_residual: Floats


@entry
def follow(path: Path) -> None:
    conditions, finish = path.conditions, path.finish
    _enter(conditions, path.first_mu)
    error = second = third = _mean_error(conditions)
    goal, record, idle, finish.has_converged = _FIRST_GOAL * path.depth, inf, 0, False
    for _ in range(_MOST_STEPS):
        length, centring = _find_direction(path, error)
        allowed = max(error, second, third)
        error, second, third = _step(path, length, centring, allowed), error, second
        mu = conditions.mu
        record, idle = (mu, 0) if mu < 0.5 * record else (record, idle + 1)
        if not error < inf or idle > _PATIENCE:
            break
        if mu < goal:
            save(conditions, path.last)
            conditions.mu = 0.0
            conditions.evaluate()
            finish.run()
            goal = mu * _GOAL_FALL
            if finish.has_converged or goal < _LAST_GOAL * path.depth:
                break
            restore(conditions, path.last)
            conditions.mu = mu
            conditions.evaluate()
    conditions.mu = 0.0


@compiled
def _enter(conditions: Conditions, mu: float) -> None:
    """Move to where every price times its slack is about μ."""
    first, count = conditions.equalities, conditions.inequalities
    for k in range(len(conditions.prices)):
        if k < count:
            price, total = split_number(conditions.unsplit[first + k], mu)
            slack = max(total - price, _LEAST_SLACK * mu)
        else:
            i = conditions.edges[k - count]
            slack = conditions.z[i] = max(conditions.z[i], mu)
            price = mu / slack
        conditions.prices[k], conditions.slacks[k] = max(price, 0.5 * mu / slack), slack
    copy(conditions.lag, conditions.residual)
    conditions.mu = mu
    conditions.evaluate()


@compiled
def _mean_error(conditions: Conditions) -> float:
    """The root mean square residual, in which a tiny argument's slope counts for little."""
    left, prices = right_side(conditions), conditions.prices[conditions.inequalities :]
    for k in range(len(conditions.edges)):
        i = conditions.edges[k]
        left[i] = (left[i] - prices[k]) * sqrt(min(conditions.z[i], 1.0))
    return sqrt(dot(left, left) / len(left))


@compiled
def _towards(path: Path, unsmoothing: float, direction: Direction) -> float:
    """Fill the direction that aims at `products`. Returns the longest step along it."""
    conditions, products = path.conditions, path.products
    prices, slacks, count = conditions.prices, conditions.slacks, conditions.inequalities
    vector = right_side(conditions)
    rows = vector[len(conditions.moves) :]
    add_multiple(rows, -unsmoothing, conditions.smoothing)
    rows = rows[conditions.equalities :]
    for k in range(count):
        rows[k] += products[k] / prices[k] - slacks[k]
    for k in range(count, len(prices)):
        vector[conditions.edges[k - count]] -= products[k] / slacks[k]
    conditions.system.solve()
    copy(direction.solution, vector)
    fall = _TO_BOUNDARY
    for k in range(len(prices)):
        # The system gives one of each pair its change, and their product gives the other's.
        own = rows[k] / prices[k] if k < count else vector[conditions.edges[k - count]] / slacks[k]
        other = products[k] / (prices[k] * slacks[k]) + own - 1
        fall = max(fall, own, -other)
        direction.prices[k] = prices[k] * (-own if k < count else other)
        direction.slacks[k] = slacks[k] * (other if k < count else -own)
    return _TO_BOUNDARY / fall


@compiled
def _product_after(path: Path, k: int, length: float) -> float:
    price = path.conditions.prices[k] + length * path.direction.prices[k]
    return price * (path.conditions.slacks[k] + length * path.direction.slacks[k])


@compiled
def _find_direction(path: Path, error: float) -> tuple[float, float]:
    """Fill `direction`. Returns the step's length, and the share of μ that it aims at."""
    conditions, direction, products = path.conditions, path.direction, path.products
    conditions.damping = 0.0
    conditions.factor()
    # μ waits for an error that curvature has left behind.
    centring = clip((_LAG * error) ** 2 / conditions.mu, _LEAST_CENTRING, _MOST_CENTRING)
    if len(products):
        fill(products, 0.0)
        length, reached = _towards(path, 1.0, direction), 0.0
        for k in range(len(products)):
            reached += _product_after(path, k, length)
        centring = max(centring, min(reached / dot(conditions.prices, conditions.slacks), 1.0) ** 2)
        for k in range(len(products)):
            second_order = length * direction.prices[k] * direction.slacks[k]
            products[k] = centring * conditions.mu - second_order
    length, aim = _towards(path, 1 - centring, direction), centring * conditions.mu
    for _ in range(_CORRECTIONS):
        if length > _SHORT:
            break
        for k in range(len(products)):  # bring the pairs that block a longer step near the aim
            there = _product_after(path, k, min(1.0, 1.5 * length + 0.2))
            products[k] += max(clip(there, aim / _SPREAD, _SPREAD * aim) - there, -_SPREAD * aim)
        longer = _towards(path, 1 - centring, path.trial)
        if longer < _WORTHWHILE * length:
            break
        length = longer
        copy(direction.solution, path.trial.solution)
        copy(direction.prices, path.trial.prices)
        copy(direction.slacks, path.trial.slacks)
    # A curved row that lost its price early would lose its curvature, and be overshot.
    for i in range(len(conditions.curved) if error > _FAR else 0):
        k = conditions.curved[i] - conditions.equalities
        if length * direction.prices[k] < -_MOST_FALL * conditions.prices[k]:
            length = -_MOST_FALL * conditions.prices[k] / direction.prices[k]
    return length, centring


@compiled
def _step(path: Path, length: float, centring: float, allowed: float) -> float:
    """Go along `direction`, less far if the error exceeds what is `allowed`. Returns the error."""
    conditions, direction, before = path.conditions, path.direction, path.trial
    prices, slacks, mu, error = conditions.prices, conditions.slacks, conditions.mu, inf
    save(conditions, path.last)
    copy(path.last_residual, conditions.residual)
    copy(before.prices, prices)
    copy(before.slacks, slacks)
    for _ in range(_MOST_CUTS + 1):
        restore(conditions, path.last)
        take_away(conditions, length, direction.solution)
        for k in range(len(prices)):
            prices[k] = before.prices[k] + length * direction.prices[k]
            slacks[k] = before.slacks[k] + length * direction.slacks[k]
        for k in range(len(conditions.edges)):
            conditions.z[conditions.edges[k]] = slacks[conditions.inequalities + k]
        copy(conditions.lag, path.last_residual)
        scale(conditions.lag, 1 - length)
        conditions.mu = mu * (1 - length * (1 - centring))
        if len(prices):
            conditions.mu = dot(prices, slacks) / len(prices)
        conditions.evaluate()
        error = _mean_error(conditions)
        if error < allowed + sqrt(conditions.mu):
            break
        length *= _CUT
    return error
