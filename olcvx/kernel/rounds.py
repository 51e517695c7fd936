"""The common round of RFTL and mirror descent: a linear loss, on time, at a positive weight.

It does what the learners' driver does in that case, around any compiled step. A round that needs
anything more, such as an outlier or a check of the step, is left whole for the driver.
"""

from math import sqrt

from olcvx.kernel.compiling import compiled, entry
from olcvx.kernel.step import CompiledStep
from olcvx.kernel.structs import Floats, Routine, Struct
from olcvx.kernel.vectors import add_multiple, copy, dot, largest

# A cost whose square is past this is refused, by the driver, as not finite.
_LARGEST_SQUARE = 1e300
# A cost is centred if what varies on K is at most this share of it.
_CENTRED_SHARE = 0.01


class Answer(Struct):
    """A step's answer, kept past the next call."""

    point: Floats
    gradient: Floats
    value: float
    gap: float


class Journal(Struct):
    """A row for each round played. A vector that is left empty is not written."""

    actions: Floats
    payments: Floats
    stabilities: Floats
    weights: Floats
    totals: Floats
    gradients: Floats
    values: Floats
    gaps: Floats


class Rounds(Struct):
    """Fill `costs` with `count` rows, and call `play`. It has then played `done` of them."""

    play: Routine
    costs: Floats
    count: int
    done: int
    journal: Journal

    # The declaration.
    step: CompiledStep
    is_greedy: bool
    scale: float
    """S of the self-tuned rate, or 0 if the rate is fixed."""
    lowest_value: float
    highest_value: float
    """Where R leaves this range, K has moved far enough for S to be measured again."""
    centre_gradient: Floats
    normals: Floats
    """Orthonormal rows across K, with each entry in its unit."""
    units: Floats
    free_units: Floats
    """The units, with 0 for an entry that K fixes."""
    needs_hull: bool
    """Whether a round was left to the driver because those three are still empty."""
    may_centre: bool
    must_ask_to_centre: bool
    drowning_ratio: float
    outlier_ratio: float
    value_rounding: float
    projection_rounding: float

    # What is learned.
    total: Floats
    level: Floats
    weight: float
    stability: float
    longest: float
    """The guard's longest gradient, which is infinite if there is no guard."""
    leader: Answer
    has_leader: bool
    played: Answer
    rounds: int
    last_cost: Floats
    summed_costs: Floats
    paid: float

    varying: Floats


@entry
def play(game: Rounds) -> None:
    size = len(game.total)
    game.done = 0
    while game.done < game.count and game.has_leader:
        if not _play_round(game, game.costs[game.done * size : (game.done + 1) * size]):
            return
        game.done += 1


@compiled
def _play_round(game: Rounds, cost: Floats) -> bool:
    """Play one round. Nothing that is learned changes unless this returns True."""
    step, leader, weight, varying = game.step, game.leader, game.weight, game.varying
    square = dot(cost, cost)
    if not square < _LARGEST_SQUARE:
        return False
    slope = dot(leader.gradient, leader.gradient)
    is_drowning = square >= (game.drowning_ratio * weight) ** 2 * slope
    longest, is_centred = game.longest, False
    if is_drowning or longest < _LARGEST_SQUARE:
        game.needs_hull = len(game.units) == 0
        if game.needs_hull:
            return False
        length, share = _project(game, cost)
        if length > game.outlier_ratio * longest:
            return False
        longest = max(longest, length)
        is_centred = is_drowning and share <= _CENTRED_SHARE
        if is_drowning and game.must_ask_to_centre or is_centred and not game.may_centre:
            return False
    if is_centred:
        for i in range(len(varying)):
            varying[i] /= game.units[i]
    else:
        copy(varying, cost)

    # The look-ahead step, whose gain over the leader is the round's δ.
    for i in range(len(varying)):
        past = -weight * leader.gradient[i] if game.is_greedy else game.total[i]
        step.cost[i] = past + varying[i]
    step.weight = weight
    step.solve()
    if not (step.is_solved and game.lowest_value <= step.value <= game.highest_value):
        return False
    delta = 0.0
    for i in range(len(varying)):
        past = -weight * leader.gradient[i] if game.is_greedy else game.total[i]
        game.total[i] = past + varying[i]
        delta += game.total[i] * (leader.point[i] - step.point[i])
    delta += weight * (leader.value - step.value)

    doubt = step.gap + game.value_rounding * weight * abs(step.value)
    game.stability += delta + doubt + (leader.gap if game.is_greedy else 0.0)
    if is_centred and not game.is_greedy:
        add_multiple(game.level, 1.0, cost)
        add_multiple(game.level, -1.0, varying)
    payment = dot(cost, leader.point)
    game.paid += payment
    game.rounds += 1
    game.longest = longest
    add_multiple(game.summed_costs, 1.0, cost)
    copy(game.last_cost, cost)
    _keep(game.played, leader.point, leader.gradient, leader.value, leader.gap)

    if game.scale > 0 and weight + delta / game.scale > weight:
        game.weight = weight + delta / game.scale
        if game.is_greedy:  # the added weight pulls towards x_1
            add_multiple(game.total, weight - game.weight, game.centre_gradient)
        copy(step.cost, game.total)
        step.weight = game.weight
        step.solve()
        game.has_leader = step.is_solved
    _keep(leader, step.point, step.gradient, step.value, step.gap)
    _write(game, payment)
    return True


@compiled
def _project(game: Rounds, cost: Floats) -> tuple[float, float]:
    """Fill `varying` with the cost along K, in units. Return its length, and its share."""
    varying, size, whole = game.varying, len(cost), 0.0
    for i in range(size):
        varying[i] = cost[i] * game.free_units[i]
        whole += (cost[i] * game.units[i]) ** 2
    for start in range(0, len(game.normals), size):
        normal = game.normals[start : start + size]
        add_multiple(varying, -dot(normal, varying), normal)
    square = dot(varying, varying)
    if square <= game.projection_rounding**2 * whole:
        for i in range(size):
            varying[i] = 0.0
        return 0.0, 0.0
    if square > _CENTRED_SHARE**2 * whole * size:
        return sqrt(square), 1.0
    greatest = 0.0
    for i in range(size):
        greatest = max(greatest, abs(cost[i] * game.units[i]))
    return sqrt(square), largest(varying) / greatest


@compiled
def _keep(answer: Answer, point: Floats, gradient: Floats, value: float, gap: float) -> None:
    copy(answer.point, point)
    copy(answer.gradient, gradient)
    answer.value, answer.gap = value, gap


@compiled
def _write(game: Rounds, payment: float) -> None:
    journal, played, row = game.journal, game.played, game.done
    if not len(journal.payments):
        return
    journal.payments[row] = payment
    journal.stabilities[row] = game.stability
    journal.weights[row] = game.weight
    start, end = row * len(game.total), (row + 1) * len(game.total)
    if len(journal.actions):
        copy(journal.actions[start:end], played.point)
    if len(journal.totals):
        copy(journal.totals[start:end], game.total)
    if len(journal.gradients):
        copy(journal.gradients[start:end], played.gradient)
        journal.values[row], journal.gaps[row] = played.value, played.gap
