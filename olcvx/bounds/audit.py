"""Each learner's proof, laid beside a run."""

from math import log, sqrt
from typing import Any, NamedTuple, cast

import numpy as np

from olcvx._util.arrays import Array
from olcvx.bounds import theorems
from olcvx.bounds.constant import Constant
from olcvx.bounds.constants import constants
from olcvx.bounds.proof import Audit, Line
from olcvx.errors import DeclarationError, InputError, UnboundedError
from olcvx.expressions.layout import Action
from olcvx.learners.discretized import Discretized
from olcvx.learners.ftl import FTL
from olcvx.learners.parts import guarantee
from olcvx.learners.parts.base import Learner
from olcvx.learners.parts.inputs import flat_in_order
from olcvx.learners.parts.rates import Given, Tuned
from olcvx.learners.parts.records import ComparatorTerm
from olcvx.learners.parts.regularized import Regularized, leader_of
from olcvx.learners.primal_dual import PrimalDual
from olcvx.learners.rftl import RFTL
from olcvx.learners.weighted_majority import RandomizedWeightedMajority
from olcvx.running.run import Run


class _Growth(NamedTuple):
    """How a theorem writes its stability term: at a fixed rate, a schedule, or a self-tuned one."""

    fixed: str
    scheduled: str
    tuned: str


_RFTL = _Growth("2ηλT", "2λ·Σ η_{t−1}", "√(λST) + δ_{max}")
_GREEDY = _Growth("ηTG²/(2σ)", "G²/(2σ)·Σ η_{t−1}", "G√(ST/σ) + δ_{max}")
_HOEFFDING = _Growth("ηTW²/8", "W²/8·Σ η_{t−1}", "W√(ST)/2 + δ_{max}")
_OWN_BOUND = "the run's bound", "Σ δ_t + the comparator's term"


def audit(
    run: Run,
    *,
    against: Action | None = None,
    D: float | None = None,
    lam: float | None = None,
    sigma: float | None = None,
    G: float | None = None,
    norm: int | None = None,
) -> Audit:
    """The proof of the learner's regret bound, step by step, with this run's numbers put in.

    Args:
        run: The result of `play`, from its first round.
        against: The comparator u, a point of K. Left out, it is the best fixed action.
        D: A value to take on trust, as for `constants`.
        lam: The same for λ.
        sigma: The same for σ.
        G: The same for G.
        norm: 1 or 2, the norm that σ refers to.

    Returns:
        An `Audit`, which prints as a table.

    Raises:
        DeclarationError: The run is only a part of one, or its proof has no use for a constant.
        InputError: `against` lies outside K.
        UnboundedError: No fixed action is best, and `against` is left out.

    >>> import olcvx as ol
    >>> run = ol.play(ol.RFTL(ol.box(-1, 1), ol.euclidean, eta=0.1), [1, -1] * 50)
    >>> checked = run.audit(against=1)
    >>> [round(step.value, 3) for step in checked.steps]
    [5.0, 5.0, 10.0, 15.0, 25.0, 25.0]
    """
    if not isinstance(run, Run):
        raise DeclarationError(f"audit takes the Run that play returns; got {type(run).__name__}.")
    if run.record.is_part:
        raise DeclarationError("A proof follows a game from its start. Audit the whole run.")
    supplied = {"D": D, "lam": lam, "sigma": sigma, "G": G, "norm": norm}
    learner, proof = run.record.end, _Proof(run, against)
    if isinstance(learner, RFTL):
        proof.audit.constants = constants(run, **supplied)  # type: ignore[arg-type]
    elif given := [name for name, value in supplied.items() if value is not None]:
        raise DeclarationError(f"The proof for {type(learner).__name__} does not use {given[0]}.")
    if proof.bound is None:
        proof.audit.notes.append(
            "No bound is proved for this run. A bound is lost to forgetting, a rate that rises "
            "or a Parameter that changes, and some learners have none."
        )
    elif proof.term is None or run.record.had_delay or run.record.totals.ledger:
        proof.add(*_OWN_BOUND, proof.bound)
    elif _plays_as(learner, FTL):
        proof.be_the_leader()
    elif _plays_as(learner, Discretized):
        proof.on_a_grid()
    elif _plays_as(learner, RFTL) or _plays_as(learner, PrimalDual):
        proof.regularized()
    else:
        proof.lemma(*_OWN_BOUND, proof.deltas)
    return proof.audit


def _plays_as(learner: Learner, kind: type[Learner]) -> bool:
    """Whether the learner is that algorithm, and not a variant that its theorem does not cover."""
    driver = learner.protocol.driver
    if driver and (driver.hints is not None or driver.minimizer.penalty is not None):
        return False
    parts = ("next_action", "learn", "observe", "objective", "advance")
    return all(getattr(type(learner), part, None) is getattr(kind, part, None) for part in parts)


def _is_scheduled_descent(learner: Learner) -> bool:
    """Whether it is the textbook's gradient descent, at a rate that is a function of the round."""
    driver = learner.protocol.driver
    return bool(driver and not driver.is_anchored and callable(driver.options["eta"]))


class _Proof:
    """Every proof here splits the regret into Σ δ_t and a term for the comparator."""

    def __init__(self, run: Run, against: Action | None) -> None:
        self.run, self.learner, self.record = run, run.record.end, run.record
        self.T, self.start = run.rounds, run.record.start
        self.actions = np.array(self.record.actions)
        self.u = self._comparator(against)
        self.bound = run.bound if against is None else run.bound_against(against)
        self.term = None
        if self.bound is not None and self.record.is_current:
            self.term = self._comparator_term(self.bound)
        regrets = np.diff(self.record.regret_curve(self.u), prepend=0)
        whom = run.comparator if against is None else "the point given"
        self.audit = Audit(f"{type(self.learner).__name__} over {self.T:,} rounds, against {whom}")
        self.audit.tolerance = 1e-6 * float(np.abs(run.losses).sum() + np.abs(regrets).sum())
        self.audit.by_round["regret"] = regrets
        self.add("regret", "Σ f_t(x_t) − f_t(u)", regrets.sum())
        if self.term is None:
            return
        # The bound's terms that are affine in u stand in `stability` and `slope` together.
        entries, self.carried, self.substitution = self.record.entries, 0.0, 0.0
        slopes = np.diff([0 * self.u if e.slope is None else e.slope for e in entries], axis=0)
        self.deltas = np.diff([e.stability for e in entries]) + np.vecdot(slopes, self.actions)
        self.weights = np.array([entry.weight for entry in entries])
        if self.term.instead is not None:
            self.u = self.term.instead
            self.substitution = regrets.sum() - self.record.regret_curve(self.u)[-1]
            self._carry(
                self.substitution, "moving u to a point nearby, since R is not finite at it"
            )
        self._carry(self.term.offset, "what the learner had seen before this run")
        affine = float(np.sum(slopes * (self.u - self.actions)))
        if _is_scheduled_descent(self.learner):
            # Each rise of the weight is paid at the action, and the driver splits that at x_1.
            apart = self.actions - self.record.geometry.centre.point
            split = np.diff(self.weights) * np.vecdot(apart, apart) / 2
            self.deltas, self.carried = self.deltas + split, self.carried + affine - split.sum()
        else:
            self._carry(affine, "the clipped outliers, as Σ (g_t − ĝ_t)·(x_t − u)")
        if not np.isfinite(self.deltas.sum() + self.to_u):
            self.term = None

    def _carry(self, amount: float, cause: str) -> None:
        """Add an amount to the diameter term of every step."""
        self.carried += amount
        if abs(amount) > self.audit.tolerance:
            self.audit.notes.append(f"The diameter terms include {amount:.6g} for {cause}.")

    @property
    def to_u(self) -> float:
        return self.weights[-1] * cast(ComparatorTerm, self.term).size + self.carried

    def _comparator_term(self, bound: float) -> ComparatorTerm | None:
        """What the comparator adds to Σ δ_t, unless the bound has further terms."""
        learner, (first, *_, last) = self.learner, self.record.entries
        if last.restarts != first.restarts or learner.K.is_discrete:
            return None
        if isinstance(learner, Regularized):
            states = self.start.protocol.own, learner.protocol.own
            return guarantee.comparator_term(learner.protocol.driver, learner, *states, self.u)
        if not isinstance(learner, FTL | Discretized) or last.slope is not first.slope:
            return None
        size = log(learner.state.total.size) if isinstance(learner, Discretized) else 0.0
        return ComparatorTerm(size, bound - last.stability + first.stability - last.weight * size)

    def _comparator(self, against: Action | None) -> Array:
        run = self.run
        if against is None:
            try:
                return run.K.layout.flatten(run.best_action)
            except UnboundedError as error:
                raise UnboundedError(f"{error} That is run.audit(against=u).") from None
        if not run.record.is_current:
            raise DeclarationError("A Parameter has changed since the run, so leave out against.")
        u = flat_in_order(run.K, against, self.learner.protocol.labels, "against")
        if not run.K.contains(run.K.layout.unflatten(u)):
            raise InputError("against lies outside K, and the theorems compare with points of K.")
        return u

    def _add_terms(
        self, name: str, formula: str, stability: float | None, diameter: float | None
    ) -> None:
        value = None if stability is None or diameter is None else stability + diameter
        self.add(name, formula, value, (stability, diameter))

    def add(self, name: str, formula: str, total: float | None, terms: Any = (None, None)) -> None:
        numbers = (*terms, total)
        stability, diameter, value = (None if n is None else float(n) for n in numbers)
        above = [line.value for line in self.audit.steps if line.value is not None]
        slack = value - above[-1] if above and value is not None else None
        self.audit.steps.append(Line(name, formula, stability, diameter, value, slack))

    def lemma(self, name: str, formula: str, terms: Array) -> None:
        """Add the step that the theorem goes on from."""
        self._add_terms(name, formula, terms.sum(), self.to_u)
        self.audit.stability, self.audit.diameter = float(terms.sum()), float(self.to_u)
        self.audit.by_round["stability"] = terms

    def _limit(self, limits: Array) -> None:
        by_round = self.audit.by_round
        by_round |= {"limit": limits, "slack": limits - by_round["stability"]}

    def be_the_leader(self) -> None:
        audit, given = self.audit, [loss._distance_target_() for loss in self.record.functions]
        self.lemma("be the leader", "Σ f_t(x_t) − f_t(x_{t+1})", self.deltas)
        if self.start.rounds or any(target is None for target in given):
            audit.notes.append("FTL has a bound in T only for SquaredDistance losses from round 1.")
            return
        # The leader is the projection of the mean, so it moves by at most ρ/t in round t.
        targets, t = np.array(given), np.arange(1, self.T + 1)
        means = np.cumsum(targets, axis=0) / t[:, None]
        misses = np.vstack([self.actions - targets, means[:-1] - targets[1:]])
        reach = float(np.linalg.norm(misses, axis=1).max())
        audit.used = [
            Constant("ρ", reach, "exact", "the furthest y_t is from x_t or the past mean")
        ]
        self._limit(2 * reach**2 / t)
        self.add("per-round limit", "Σ 2ρ²/t", audit.by_round["limit"].sum())
        if reach <= 1 + 1e-9:
            self.add("theorem", "4 + 4 ln T", theorems.guessing_numbers(self.T).bound)
        elif reach <= 2 + 1e-9:
            self.add("theorem", "8 + 8 ln T", theorems.guessing_vectors(self.T).bound)
        else:
            self.add("theorem", "2ρ²(1 + ln T)", 2 * reach**2 * (1 + log(self.T)))

    def on_a_grid(self) -> None:
        assert isinstance(self.learner, Discretized)
        losses = list(self.record.functions)
        chance = self.run.losses - [loss.expected for loss in losses]
        self.deltas = self.deltas - chance
        self.audit.notes.append(f"The expected regret is {self.audit.regret - chance.sum():.6g}.")
        self._carry(chance.sum(), "what the draws cost by chance")
        self.lemma("the run's bound", "Σ δ_t + ln N/η", self.deltas)
        self._by_hoeffding(max(loss.spread for loss in losses), self.learner.state.total.size)

    def _by_hoeffding(self, spread: float, count: int) -> None:
        W = Constant("W", spread, "exact", "the widest range of one round's losses")
        self.audit.used = [W, Constant("N", count, "exact", "the number of actions")]
        self._theorem(spread**2 / 8, _HOEFFDING, log(count), "ln N")

    def regularized(self) -> None:
        audit, learner, found = self.audit, self.learner, self.audit.constants
        assert isinstance(learner, RFTL) and found is not None and found.gradients is not None
        gradients = found.gradients
        audit.tolerance += 1e-6 * float(np.abs(gradients * self.actions).sum())
        linear = audit.by_round["linear"] = np.vecdot(gradients, self.actions - self.u)
        audit.by_round["delta"] = self.deltas
        self.add("convexity", "Σ g_t·(x_t − u)", linear.sum() + self.substitution)
        if _is_scheduled_descent(learner):
            self._descent(gradients)
            return
        is_greedy = learner.protocol.driver.form == "greedy"
        size = "B(u‖x_1)" if is_greedy else "(R(u) − min R)"
        self.lemma("the run's bound", f"Σ δ_t + {size}/η", self.deltas)
        if not isinstance(learner.state.rate, Given | Tuned):
            audit.notes.append("On an unbounded K, D is infinite, so the audit ends here.")
        elif isinstance(learner, RandomizedWeightedMajority):
            self._by_hoeffding(float(np.ptp(gradients, axis=1).max()), gradients.shape[1])
        elif is_greedy:
            audit.used = [found.D, found.sigma, found.G]
            factor = found.sigma.value and float(found.G) ** 2 / (2 * found.sigma.value)
            self._theorem(factor, _GREEDY, found.D.value, "D", size)
        else:
            is_tuned = isinstance(learner.state.rate, Tuned)
            if not (is_tuned or np.ptp(self.weights)):
                following = np.vstack([self.actions[1:], leader_of(learner).point])
                moves = np.sum(gradients * (self.actions - following), axis=1)
                self.lemma("stability lemma", f"Σ g_t·(x_t − x_{{t+1}}) + {size}/η", moves)
            audit.used, lam = [found.D, found.lam], found.lam.value
            self._theorem(lam and lam * (0.5 if is_tuned else 2), _RFTL, found.D.value, "D", size)

    def _descent(self, gradients: Array) -> None:
        """Gradient descent under a schedule pays for each rise of the weight at its own action."""
        size = "Σ (Δ_t − Δ_{t−1})·B(u‖x_t)"
        self.lemma("the run's bound", f"Σ δ_t + {size}", self.deltas)
        G = float(np.linalg.norm(gradients, axis=1).max())
        rho = float(np.linalg.norm(self.actions - self.u, axis=1).max())
        self.audit.used = [
            Constant("G", G, "exact", "the largest 2-norm of a gradient"),
            Constant("ρ", rho, "exact", "the furthest x_t is from u"),
        ]
        self._limit(G**2 / (2 * self.weights[1:]))
        total = self.audit.by_round["limit"].sum()
        self._add_terms("per-round limit", f"G²/2·Σ η_t + {size}", total, self.to_u)
        self._add_terms("theorem", "G²/2·Σ η_t + ρ²/(2η_T)", total, self.weights[-1] * rho**2 / 2)

    def _theorem(
        self, factor: float | None, written: _Growth, D: float | None, D_symbol: str, size: str = ""
    ) -> None:
        """The last steps, given that a round's stability term is at most `factor` times its η."""
        assert isinstance(self.learner, RFTL | Discretized)
        audit, rate, last = self.audit, self.learner.state.rate, self.weights[-1]
        total = None
        if isinstance(rate, Tuned):
            # Δ_t² − Δ_t−1² ≤ (2·factor + δ_t·(Δ_t − Δ_t−1))/S, and Σ δ_t is S times Δ's rise.
            largest = max(float(self.deltas.max()), 0.0)
            audit.used += [
                Constant("S", rate.scale, "exact", "the scale of the self-tuned rate"),
                Constant("δ_{max}", largest, "exact", "the largest δ_t"),
            ]
            if factor is not None:
                total = sqrt(2 * factor * rate.scale * self.T) + largest
                last = self.weights[0] + total / rate.scale
            growth = written.tuned
            whole = f"({growth})(1 + {D_symbol}/S)"
        else:
            if factor is not None:
                self._limit(factor / self.weights[:-1])
                total = audit.by_round["limit"].sum()
            growth = written.scheduled if np.ptp(self.weights) else written.fixed
            whole = f"{growth} + {D_symbol}/η"
        if size:
            self._add_terms("per-round limit", f"{growth} + {size}/η", total, self.to_u)
        is_known = D is not None and (total is not None or not isinstance(rate, Tuned))
        self._add_terms("theorem", whole, total, last * D + self.carried if is_known else None)
        if np.ptp(self.weights):
            ending = 1 / self.weights[-1]
            audit.notes.append(
                f"The rate changes from round to round. η is the last, {ending:.6g}."
            )
