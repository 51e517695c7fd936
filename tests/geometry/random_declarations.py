"""Random declarations in random units, and plain CVXPY at unit scale to judge them by.

Each ingredient is a function of (x, s) that says in x = s·y what it says of y at s = 1, with its
constants scaled as a user would scale them. `inside` is a point that all the constraints keep.
"""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from scipy.special import entr, huber, kl_div, logsumexp

import olcvx as ol

ROUNDS = 6
WRONG, OUTSIDE = 1e-4, 1e-6


def base_set(rng, n):
    """Its name, its constraints, a point well inside, and whether it keeps x ≥ 0."""
    low, high = -rng.uniform(0.2, 1, n), rng.uniform(0.2, 1, n)
    share, near = rng.dirichlet(np.full(n, 8.0)), rng.uniform(-0.1, 0.1, n) / n**0.5
    A, root = rng.normal(size=(2 * n, n)), rng.normal(size=(n, n)) / n**0.5 + 1.5 * np.eye(n)
    corners = np.hstack([np.eye(n), rng.uniform(0, 1, (n, 2)), np.zeros((n, 1))])
    p = rng.choice([1.5, 3, 4])

    def hull(x, s):
        weights = cp.Variable(n + 3, nonneg=True)
        return [x == s * corners @ weights, cp.sum(weights) == 1]

    def long_short(x, s):
        long, short = cp.Variable(n, nonneg=True), cp.Variable(n, nonneg=True)
        return [x == long - short, cp.sum(x) == s, cp.sum(long + short) <= 1.6 * s]

    sets = {
        "simplex": (lambda x, s: [x >= 0, cp.sum(x) == s], share, True),
        "budget": (lambda x, s: [x >= 0, high @ x <= s], share * 0.7, True),
        "positive box": (lambda x, s: [x >= 0, x <= s * high], high / 2, True),
        "far box": (lambda x, s: [x >= 2 * s, x <= s * (2 + high)], 2 + high / 2, True),
        "hull": (hull, share * 0.8, True),
        "box": (lambda x, s: [x >= s * low, x <= s * high], near, False),
        "cube": (lambda x, s: [cp.abs(x) <= s], near, False),
        "ball": (lambda x, s: [cp.norm(x) <= s], near, False),
        "ball of squares": (lambda x, s: [cp.sum_squares(x - s * near) <= s**2], near, False),
        "l1 ball": (lambda x, s: [cp.norm1(x) <= s], near, False),
        "p ball": (lambda x, s: [cp.pnorm(x, p) <= s], near, False),
        "ellipsoid": (lambda x, s: [cp.quad_form(x, root.T @ root) <= s**2], near / 2, False),
        "polytope": (lambda x, s: [A @ x <= s, -A @ x <= 2 * s], near / 2, False),
        "long-short": (long_short, share, False),
    }
    name = rng.choice(list(sets))
    return name, *sets[name]


def cut(rng, inside, is_positive):
    """A name, and one more constraint that `inside` obeys with room to spare."""
    n, room = inside.size, rng.uniform(0.05, 0.4)
    a, B, w = rng.normal(size=n), rng.normal(size=(3, n)), rng.uniform(0.5, 2, n)
    scenarios, k = rng.normal(size=(12, n)), int(rng.integers(1, n))
    off, knee = inside + rng.normal(size=n) * 0.1, rng.uniform(0.05, 0.3)
    tiny = 10.0 ** rng.integers(-9, 7)

    def limited(f, degree=1):
        level = f(cp.Constant(inside), 1.0).value + room**degree
        return lambda x, s: [f(x, s) <= level * s**degree]

    def tail(x, s):
        t, level = cp.Variable(), np.sort(scenarios @ inside)[-3:].mean() + room
        return [t + cp.sum(cp.pos(scenarios @ x - t)) / 3 <= level * s]

    def scaled_l1(x, s):
        factor = 1.0 if s == 1 else tiny  # plain CVXPY would overlook so small a row
        return [cp.norm1(factor * x) <= factor * s * (abs(inside).sum() + room)]

    cuts = {
        "row": limited(lambda x, s: a @ x),
        "rows": limited(lambda x, s: B @ x),
        "equation": lambda x, s: [a @ x == a @ inside * s],
        "fixed entry": lambda x, s: [x[0] == inside[0] * s],
        "caps": limited(lambda x, s: x),
        "running sums": limited(lambda x, s: cp.cumsum(x)),
        "ramps": limited(lambda x, s: cp.abs(cp.diff(x))),
        "turnover": limited(lambda x, s: cp.norm1(x - s * off)),
        "weighted l1": limited(lambda x, s: w @ cp.abs(x)),
        "scaled l1": scaled_l1,
        "total variation": limited(lambda x, s: cp.tv(x)),
        "largest": limited(lambda x, s: cp.sum_largest(x, k)),
        "max": limited(lambda x, s: cp.max(B @ x)),
        "min": limited(lambda x, s: -cp.min(x)),
        "shortfall": limited(lambda x, s: cp.sum(cp.pos(s * off - x))),
        "tail": tail,
        "distance": limited(lambda x, s: cp.norm(x - s * off)),
        "robust row": limited(lambda x, s: a @ x + cp.norm(B @ x)),
        "cone": lambda x, s: [cp.SOC(s * (np.linalg.norm(B @ inside) + room) + 0 * x[0], B @ x)],
        "groups": limited(lambda x, s: cp.norm(x[:k]) + cp.norm(x[k:])),
        "3-norm": limited(lambda x, s: cp.pnorm(x - s * off, 3)),
        "variance": limited(lambda x, s: cp.quad_form(x, B.T @ B + 0.1 * np.eye(n)), 2),
        "squares": limited(lambda x, s: cp.sum_squares(B @ x), 2),
        "fourth powers": limited(lambda x, s: cp.sum((x - s * off) ** 4), 4),
        "huber": lambda x, s: [
            cp.sum(cp.huber(x - s * off, knee * s))
            <= (2 * huber(knee, inside - off).sum() + room**2) * s**2
        ],
        "soft max": lambda x, s: [cp.log_sum_exp(B @ x / s) <= logsumexp(B @ inside) + room],
        "exponentials": lambda x, s: [cp.sum(cp.exp(x / s)) <= np.exp(inside).sum() + room],
        "eigenvalue": limited(lambda x, s: cp.lambda_max(cp.bmat([[x[0], x[1]], [x[1], x[2]]]))),
    }
    if is_positive:
        prior = inside * w
        cuts |= {
            "entropy floor": lambda x, s: [cp.sum(cp.entr(x / s)) >= entr(inside).sum() - room],
            "divergence": lambda x, s: [
                cp.sum(cp.kl_div(x, s * prior)) <= s * (kl_div(inside, prior).sum() + room / 4)
            ],
            "logarithms": lambda x, s: [cp.sum(cp.log(x)) >= np.log(s * inside).sum() - n * room],
            "roots": lambda x, s: [w @ cp.sqrt(x) >= (w @ inside**0.5 - room) * s**0.5],
            "geometric mean": lambda x, s: [
                cp.geo_mean(x[:2]) >= s * inside[:2].prod() ** 0.5 * (1 - room)
            ],
            "inverses": limited(lambda x, s: cp.sum(cp.inv_pos(x)), -1),
        }
    name = rng.choice(list(cuts))
    return name, cuts[name]


def convex_term(rng, inside, is_positive, *, strict):
    """A name, a term, and the power of s by which it grows."""
    n = inside.size
    w, B, off = rng.uniform(0.5, 2, n), rng.normal(size=(3, n)), inside + rng.normal(size=n) * 0.1
    terms = {
        "euclidean": (lambda x, s: ol.euclidean(x), 2),
        "weighted squares": (lambda x, s: w @ cp.square(x - s * off), 2),
        "quadratic form": (lambda x, s: cp.quad_form(x, B.T @ B + np.eye(n)), 2),
        "squares of shares": (lambda x, s: cp.sum_squares(x / s), 0),
        "squared norm": (lambda x, s: cp.norm(x) ** 2, 2),
        "cubed norm": (lambda x, s: cp.norm(x - s * (off + 1)) ** 3, 3),
        "powers": (lambda x, s: cp.sum(cp.abs(x) ** 1.5), 1.5),
        "cosh": (lambda x, s: cp.sum(cp.exp(x / s) + cp.exp(-x / s)), 0),
    }
    if is_positive:
        terms |= {
            "entropy": (lambda x, s: ol.entropy(x) - np.log(s) * cp.sum(x), 1),
            "entropy of shares": (lambda x, s: ol.entropy(x / s), 0),
            "relative entropy": (lambda x, s: cp.sum(cp.rel_entr(x, s * w)), 1),
            "log barrier": (lambda x, s: ol.log_barrier(x), 0),
            "tsallis": (lambda x, s: ol.tsallis(x), 0.5),
        }
    if not strict:
        terms = {
            "l1": (lambda x, s: cp.norm1(x), 1),
            "l1 distance": (lambda x, s: w @ cp.abs(x - s * off), 1),
            "norm": (lambda x, s: cp.norm(x - s * off), 1),
            "largest entry": (lambda x, s: cp.norm_inf(x), 1),
            "variation": (lambda x, s: cp.tv(x), 1),
            "hinges": (lambda x, s: cp.sum(cp.pos(B @ x - 0.1 * s)), 1),
            "huber": (lambda x, s: cp.sum(cp.huber(x, 0.2 * s)), 2),
            "ridge": (lambda x, s: cp.sum_squares(B @ x), 2),
            "soft max": (lambda x, s: cp.log_sum_exp(x / s), 0),
        }
    name = rng.choice(list(terms))
    return name, *terms[name]


@dataclass
class Case:
    """One seed's learner and losses, which `play` declares in any units."""

    seed: int

    def __post_init__(self):
        rng = np.random.default_rng(self.seed)
        self.n = n = int(rng.choice([3, 4, 6, 10, 25], p=[0.2, 0.25, 0.25, 0.2, 0.1]))
        base, self.base, inside, is_positive = base_set(rng, n)
        self.cuts = [cut(rng, inside, is_positive) for _ in range(rng.integers(4))]
        self.terms = [convex_term(rng, inside, is_positive, strict=True)]
        if rng.random() < 0.35:
            self.terms.append(convex_term(rng, inside, is_positive, strict=rng.random() < 0.5))
        self.penalty = convex_term(rng, inside, is_positive, strict=False)
        self.kind = rng.choice(["plain", "penalty", "switching", "hints"], p=[0.4, 0.25, 0.2, 0.15])
        self.eta = None if rng.random() < 0.3 else 10 ** rng.uniform(-1.3, 0.7)
        self.toll, self.limit = rng.choice([0, 0.1, 0.5]), rng.choice([0, 0.1, 0.4])
        self.toll, self.norm = self.toll or 0.3 * (not self.limit), int(rng.choice([1, 2]))
        self.costs = rng.normal(size=(ROUNDS, n)) + rng.normal(size=n) * 0.5
        self.hints = self.costs + rng.normal(size=(ROUNDS, n)) * 0.5
        self.unit = 1.0 if rng.random() < 0.15 else 10 ** rng.uniform(-6, 7)
        self.units = np.full(n, self.unit)
        if rng.random() < 0.3 and self.kind != "switching":  # a move's norm has one unit
            self.units = 10 ** rng.uniform(-6, 7, n)
            self.unit = rng.choice([1.0, self.units[0]])
        self.money = rng.choice([1.0, self.unit])
        self.words = [base, *(c[0] for c in self.cuts), "R:", *(t[0] for t in self.terms)]
        self.words += [self.kind, self.penalty[0] * (self.kind == "penalty"), f"eta={self.eta}"]

    def __str__(self):
        sizes = f"units {self.units.min():.0e} to {self.units.max():.0e}"
        return f"seed {self.seed}: n={self.n}, {sizes}, {', '.join(filter(None, self.words))}"

    def constraints(self, x, s):
        return [*self.base(x, s), *(rule for _, rules in self.cuts for rule in rules(x, s))]

    def R(self, x, s):
        (_, first, degree), *others = self.terms
        return sum((0.5 * s ** (degree - own) * f(x, s) for _, f, own in others), first(x, s))

    def play(self, units, s, money):
        """The run with x = units·y, in which a loss of 1 at unit scale is worth `money`."""
        own = cp.Variable(self.n, name="x")
        x = own if (units == s).all() else cp.multiply(s / units, own)
        K, R = ol.ActionSet(own, self.constraints(x, s)), self.R(x, s)
        eta = self.eta and self.eta * s ** self.terms[0][2] / money
        if self.kind == "penalty":
            _, f, degree = self.penalty
            learner = ol.RFTL(K, R, eta, penalty=0.2 * money / s**degree * f(x, s))
        elif self.kind == "hints":
            learner = ol.RFTL(K, R, eta, hints=money * self.hints / units)
        else:
            learner = ol.RFTL(K, R, eta)
        if self.kind == "switching":
            cost, limit = self.toll * money / s or None, self.limit * s or None
            learner = ol.Switching(learner, cost=cost, limit=limit, norm=self.norm)
        return ol.play(learner, money * self.costs / units)


def solved(problem):
    """The least value, or None where CVXPY is itself in doubt."""
    for variable in problem.variables():
        variable.value = None  # CVXPY fails to compile sum_largest from some values
    for tolerance in 1e-11, 1e-9:
        options = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tolerance)
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(solver="CLARABEL", warm_start=False, **options)
        except (cp.SolverError, NotImplementedError):
            continue
        if problem.status == "optimal":
            return problem.solution.opt_val
    return None


class Reference:
    """The case at unit scale, in plain CVXPY."""

    def __init__(self, case):
        self.case, self.y = case, cp.Variable(case.n)
        self.rules = case.constraints(self.y, 1.0)
        self.penalty = 0.2 * case.penalty[1](self.y, 1.0) * (case.kind == "penalty")
        self.given = cp.Parameter(case.n)

    def problem(self, objective, *rules):
        return cp.Problem(cp.Minimize(objective), [*self.rules, *rules])

    def width(self):
        problem, ends = self.problem(self.given @ self.y), []
        for cost in (*self.case.costs, *-self.case.costs):
            self.given.value = cost
            if solved(problem) is not None:
                ends.append(self.y.value.copy())
        return max((np.linalg.norm(a - b) for a in ends for b in ends), default=0)

    def distances(self, points):
        problem = self.problem(cp.norm_inf(self.y - self.given))
        for point in points:
            self.given.value = point
            yield solved(problem) or 0.0

    def least_loss(self):
        penalty = ROUNDS * self.penalty if self.case.kind == "penalty" else 0
        return solved(self.problem(self.case.costs.sum(axis=0) @ self.y + penalty))

    def errors(self, actions):
        """How far each action at a fixed rate is from CVXPY's, given the action before it."""
        case, y = self.case, self.y
        last, count = cp.Parameter(case.n), cp.Parameter(nonneg=True)
        objective = self.given @ y + case.R(y, 1.0) / case.eta
        first = later = self.problem(objective)
        if case.kind == "penalty":
            later = self.problem(objective + count * self.penalty)
        if case.kind == "switching":
            move = cp.norm(y - last, case.norm)
            later = self.problem(
                objective + case.toll * move, *[move <= case.limit] * bool(case.limit)
            )
        for t, action in enumerate(actions):
            self.given.value = case.costs[:t].sum(axis=0) + case.hints[t] * (case.kind == "hints")
            last.value, count.value, problem = actions[t - 1], t, later if t else first
            if solved(problem) is None:
                continue
            theirs, their_value = y.value.copy(), problem.objective.value
            y.value = action
            # CVXPY's own point is good to the root of its tolerance, so the lower objective wins.
            with np.errstate(all="ignore"):
                is_lower = problem.objective.value < their_value
            if not is_lower and np.abs(action - theirs).max() > 3e-5:
                # Clarabel can gain by breaking a constraint. Where SCS converges, it is sharper.
                with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
                    problem.solve(solver="SCS", warm_start=False, eps=1e-12, max_iters=20_000)
                    theirs = y.value.copy() if problem.status == "optimal" else theirs
            yield 0.0 if is_lower else np.abs(action - theirs).max()


def faults(case):
    """What is wrong with the case's run, in words. An `OlcvxError` passes through."""
    run, reference = case.play(case.units, case.unit, case.money), Reference(case)
    actions, regret = run.actions / case.units, run.regret / case.money
    width = reference.width()
    width = width if width > 1e-3 else 1.0  # equations may leave one point
    size = width * np.abs(case.costs).sum() / case.n**0.5
    if (outside := max(reference.distances(actions)) / width) > OUTSIDE:
        yield f"an action lies outside K by {outside:.1e} of its width"
    least = reference.least_loss()
    if least is not None and abs(run.best_loss / case.money - least) > 1e-6 * size:
        yield f"the best loss is {run.best_loss / case.money}, and not {least}"
    if run.bound is None or run.bound / case.money < regret - 1e-7 * size:
        yield f"the bound {run.bound and run.bound / case.money} is below the regret {regret}"
        return
    if case.eta is not None:
        error = max(reference.errors(actions), default=0)
    else:
        plain = case.play(np.ones(case.n), 1.0, 1.0)
        error = np.abs(actions - plain.actions).max()
        if abs(run.bound / case.money - plain.bound) > 1e-3 * size:
            yield f"the bound is {run.bound / case.money}, and {plain.bound} at unit scale"
    if error > WRONG * width:
        yield f"an action is wrong by {error / width:.1e} of K's width"
