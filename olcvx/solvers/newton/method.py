"""Steps for any declaration whose atoms are smooth, or compile to self-dual cones."""

import numpy as np

from olcvx._util.arrays import Array
from olcvx.kernel.cones import PRIMAL_SHIFT
from olcvx.kernel.step import CompiledStep
from olcvx.solvers.base import Extra, Method, Step, Unsuitable
from olcvx.solvers.newton.assembly import assembled, metric_term, start_near
from olcvx.solvers.newton.form import Form, form_of
from olcvx.solvers.reading.model import Model

# A minimizer has ties if a push moves it by this share of what the shift alone would allow.
_LOOSE = 1e-4


class Newton(Method):
    name = "Newton"
    why = "every atom of K and R has a second derivative, or a kink of a known kind"

    def __init__(self, model: Model, *, with_terms: bool = True) -> None:
        if not model.is_whole or model.hull:
            raise Unsuitable
        self._model = model
        self._problems: dict[tuple[tuple[bool, ...], int], _Problem] = {}
        self._problem((with_terms,) * len(model.declaration.terms), 0)

    def _problem(self, used: tuple[bool, ...], metric_rank: int) -> "_Problem":
        """Each choice of terms has its own form, and its own last answer."""
        known, model = self._problems.get((used, metric_rank)), self._model
        if known is not None and known.model is model:
            return known
        form = form_of(model, used) if known is None else known.form.moved(model)
        if known is not None and form is known.form:
            known.follow(model)
        else:
            known = self._problems[used, metric_rank] = _Problem(model, form, used[0], metric_rank)
        return known

    def moved(self, model: Model) -> Method:
        self._model = model
        return self

    def compiled(self) -> CompiledStep | None:
        return self._problem((True, False)[: len(self._model.declaration.terms)], 0).step

    def solve(self, cost: Array, weight: float, extra: Extra | None) -> Step | None:
        return self.restart(cost, weight, extra, None)

    def restart(
        self, cost: Array, weight: float, extra: Extra | None, near: Array | None
    ) -> Step | None:
        penalty_weight, metric = extra or (0.0, None)
        used = (weight > 0, penalty_weight > 0)[: len(self._model.declaration.terms)]
        try:
            problem = self._problem(used, 0 if metric is None else metric.ndim)
        except Unsuitable:
            return None
        step = problem.solve(cost, weight, penalty_weight * any(used[1:]), metric, near)
        self.work = problem.step.work
        return step

    def lowest(self, cost: Array) -> Step | None:
        step = self.solve(cost, 0.0, None) if cost.any() else None
        used = (False,) * len(self._model.declaration.terms)
        return step if step and self._problem(used, 0).is_only_minimizer() else None


class _Problem:
    """One form, as the kernel holds it."""

    def __init__(self, model: Model, form: Form, has_R: bool, metric_rank: int) -> None:
        self.model, self.form, self._revision = model, form, form.revision
        terms = form.terms + ([metric_term(model.size, metric_rank)] if metric_rank else [])
        self.step = assembled(form, terms, model.size)
        self.step.update(has_R=has_R, is_R_in_x=model.declaration.R_is_in_x)

    def follow(self, model: Model) -> None:
        """Take up the form's new numbers. The kernel shares its A, b and bounds."""
        self.model, self.step.has_new_limits = model, True
        if self._revision != self.form.revision:
            self._revision, self.step.has_new_matrices = self.form.revision, True
            for own, term in zip(self.step.conditions.terms, self.form.terms, strict=False):
                own.linear[:], own.hessian.entries[:] = term.linear, term.P.data
                own.constant, own.size = term.constant, term.size

    def solve(
        self, cost: Array, weight: float, penalty: float, metric: Array | None, near: Array | None
    ) -> Step | None:
        step, terms = self.step, self.step.conditions.terms
        step.cost[:], step.weight = cost, weight
        if penalty:
            terms[step.has_R].weight = penalty
        if metric is not None:
            terms[-1].weight = size = float(metric.max()) or 1.0
            np.divide(metric.ravel(), size, terms[-1].hessian.entries)
            terms[-1].size, step.has_new_matrices = 1.0 * metric.any(), True
        if near is not None:
            step.conditions.z[:] = start_near(self.form, near[: self.form.declared])
        step.is_guided = near is not None
        step.solve()
        step.is_guided = False
        if not step.is_solved:
            return None
        point = step.point.copy()
        if not weight:
            return Step(point, self.model.R_value(point), None, step.gap)
        return Step(point, step.value, step.gradient.copy(), step.gap)

    def is_only_minimizer(self) -> bool:
        """Whether the last answer stays put under a small push."""
        conditions, size = self.step.conditions, self.model.size
        conditions.damping = 0.0
        conditions.factor()
        push = conditions.system.vector
        push[:size], push[size:] = np.cos(np.arange(size) ** 2), 0  # as good as random
        conditions.system.solve()
        return bool(np.abs(push[:size]).max() < _LOOSE / PRIMAL_SHIFT)
