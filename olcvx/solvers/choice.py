"""Which fast methods suit a model, best first. The choice rests on the expressions alone.

Newton's method on the declaration as written comes last, and takes nearly everything. Each method
before it is there because it is more than twice as fast on its own class.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from olcvx.solvers.base import Method, Unsuitable
from olcvx.solvers.closed_forms import Ball, L1Ball, Simplex
from olcvx.solvers.dual.newton import Box, dual_newton
from olcvx.solvers.dual.pooling import Pooled
from olcvx.solvers.engine import Engine, Fast, on_free_columns
from olcvx.solvers.newton.method import Newton
from olcvx.solvers.reading.limit import read_limit
from olcvx.solvers.reading.model import Model
from olcvx.solvers.reading.polyhedron import Polyhedron
from olcvx.solvers.reading.terms import Terms
from olcvx.solvers.spectral.eigenvalues import Spectral
from olcvx.solvers.spectral.singular_values import Singular


def for_linear_costs(model: Model) -> Method:
    """A method for a cost alone over a curved set, whichever method suits R."""
    if model.hull or not (model.curved.b.size or model.unread_domain) or model.feasible:
        raise Unsuitable
    if model.unread_domain is None:
        with suppress(Unsuitable):
            nothing = Terms.zero(model.declared)
            return Fast("ball", lambda model: Ball(*_with_limit(model, nothing)), model)
    for name in ("singular values", "eigenvalues"):
        with suppress(Unsuitable):
            if (method := METHODS[name](model)).why != Spectral.why_with_rows:
                return method
    return Newton(model, with_terms=False)


def _all_terms(model: Model) -> Terms:
    terms = model.R if model.penalty is None else model.R.plus(model.penalty, 1.0)
    if not terms.is_explicit:
        raise Unsuitable
    return terms


def _polyhedral(build: Callable[[Polyhedron, Terms], Engine], model: Model) -> Engine:
    terms = _all_terms(model)
    if model.curved.b.size:
        raise Unsuitable(model.blame(model.curved.curved_kinds))
    return build(model.polyhedron, terms)


def _with_limit(model: Model, terms: Terms) -> tuple[Polyhedron, Terms, Terms, float]:
    """K as a polyhedron and one limit that is at most a level, with the terms between them."""
    if not model.is_whole:
        raise Unsuitable
    position, limit, level = read_limit(model)
    rest = Model(model.declaration, model.values, position)
    if rest.curved.b.size:
        raise Unsuitable
    return rest.polyhedron, terms, limit, level


def _few_rows(polyhedron: Polyhedron, terms: Terms) -> Engine:
    """Among many inequalities, squares leave the multipliers with ties, which slow dual Newton."""
    if terms.is_quadratic and (~polyhedron.equal).sum() > max(20, terms.linear.size / 2):
        raise Unsuitable
    return dual_newton(polyhedron, terms)


_ON_POLYHEDRA: dict[str, Callable[[Polyhedron, Terms], Engine]] = {
    "entry by entry": partial(on_free_columns, Box),
    "one multiplier": partial(on_free_columns, Simplex),
    "pooled dual Newton": partial(on_free_columns, partial(Pooled, dual_newton)),
    "dual Newton": _few_rows,
}


def _first_suited(polyhedron: Polyhedron, terms: Terms) -> Engine:
    for build in _ON_POLYHEDRA.values():
        with suppress(Unsuitable):
            return build(polyhedron, terms)
    raise Unsuitable


_ENGINES: dict[str, Callable[[Model], Engine]] = {
    "ball": lambda model: Ball(*_with_limit(model, _all_terms(model))),
    "ℓ1 ball": lambda model: L1Ball(*_with_limit(model, _all_terms(model))),
    "singular values": partial(Singular, build=_first_suited),
    "eigenvalues": partial(Spectral, build=_first_suited),
    **{name: partial(_polyhedral, build) for name, build in _ON_POLYHEDRA.items()},
}


def _fast(name: str, model: Model) -> Method:
    if name not in model.obstacles:
        try:
            return Fast(name, _ENGINES[name], model)
        except Unsuitable as obstacle:
            model.obstacles[name] = str(obstacle)
    raise Unsuitable(model.obstacles[name])


GENERAL = Newton.name
METHODS: dict[str, Callable[[Model], Method]] = {
    **{name: partial(_fast, name) for name in _ENGINES},
    GENERAL: Newton,
}
"""By name, best first. Each builds a method, or raises `Unsuitable` with what stands in the way."""
