"""Action sets: a variable and the constraints on it."""

import copy
import html
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from olcvx._util.arrays import Array, as_array
from olcvx._util.checks import positive_number, whole_number
from olcvx.errors import DeclarationError, EmptySetError, SolveError
from olcvx.expressions import trees
from olcvx.expressions.layout import Action, Layout
from olcvx.expressions.notation import as_typed
from olcvx.expressions.violations import AffineScreen, violation
from olcvx.sets.integer import IntegerOracle
from olcvx.sets.integer_solvers import Limits
from olcvx.sets.oracle import FunctionOracle, Oracle
from olcvx.sets.sampling import as_generator
from olcvx.sets.vertices import decomposed

if TYPE_CHECKING:
    from olcvx.geometry.geometry import Geometry

# Beyond this, one action alone takes gigabytes to compile.
_MOST_ENTRIES = 20_000_000
# A point is in K if it breaks no constraint by more than this share of the constraint's size.
_OUTSIDE = 1e-6
_DERIVED = ("geometry", "compiled", "_screen", "_euclidean", "integers")
_TWO_ORACLES = (
    "A set with an oracle cannot have boolean or integer variables too. Declare the variables "
    "as continuous and draw with K.sample, or write out the constraints and leave oracle= out."
)


class ActionSet:
    """A set K of actions, declared in CVXPY.

    `x` is a variable of any shape, or a dict of variables; actions and linear losses are then
    dicts too. Other variables in the constraints are auxiliary. Attributes such as `nonneg`,
    `bounds` and `PSD` count as constraints, and Parameters may change between rounds. With
    `boolean` or `integer` variables, K is the points that are allowed: a learner works on their
    convex hull, and plays a draw.

    Args:
        x: The action.
        constraints: One CVXPY constraint or several. With none, K is all of space.
        oracle: A function from a cost to a point of K with exactly the least such cost, both in
            the shape of x. Beside constraints it adds speed, and may return None to decline.
            With no constraints, K is the convex hull of its answers.
        time_limit: The most seconds for one integer solve. A limit loosens the bound, and every
            action is still allowed.
        node_limit: The most branch-and-bound nodes for one integer solve. Unlike a time limit,
            it keeps a run reproducible.

    Raises:
        DeclarationError: A constraint is not convex by the DCP rules, or x is not a variable.

    >>> x = cp.Variable(3)
    >>> K = ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] <= 0.4])
    >>> K.argmin([1, 2, 3])
    array([0.4, 0.6, 0. ])
    >>> K.contains([0.5, 0.5, 0])
    False
    >>> take = cp.Variable(3, boolean=True)
    >>> ActionSet(take, [[3, 2, 2] @ take <= 4]).argmin([-5, -3, -3])
    array([0., 1., 1.])
    """

    limits = Limits()
    oracle: Oracle | None = None
    outer_oracle: Oracle | None = None
    """That of the set as first declared, which outlasts `where`."""
    entry_names: Sequence[Any] | None = None
    """What the entries of x stand for, as edges do in a network."""

    def __init__(
        self,
        x: cp.Variable | Mapping[Any, cp.Variable],
        constraints: Iterable[cp.Constraint] | cp.Constraint = (),
        oracle: Callable[[Action], Action | None] | Oracle | None = None,
        *,
        time_limit: float | None = None,
        node_limit: int | None = None,
    ) -> None:
        _check_action(x)
        self.limits = Limits(
            np.inf if time_limit is None else positive_number(time_limit, "time_limit"),
            np.inf if node_limit is None else whole_number(node_limit, "node_limit"),
        )
        self.x = dict(x) if isinstance(x, Mapping) else x
        self.layout = Layout(self.x)
        # An expression can be iterated, and a scalar one would pass for an empty list.
        is_many = isinstance(constraints, Iterable) and not isinstance(constraints, cp.Expression)
        self._declare(constraints if is_many else [constraints])
        if oracle is not None and self.is_discrete:
            raise DeclarationError(_TWO_ORACLES)
        if not isinstance(oracle, Oracle | None):
            oracle = FunctionOracle(oracle, copy.copy(self))
        self.oracle = self.outer_oracle = oracle

    def _declare(self, constraints: Iterable[cp.Constraint]) -> None:
        self._constraints = tuple(trees.without_logic(constraints))
        for position, constraint in enumerate(self._constraints):
            _check_constraint(position, constraint)
        self.variables = trees.variables_in([*self.layout.variables, *self._constraints])
        for variable in self.variables:
            _check_variable(variable)
        self.parameters = trees.parameters_in([*self.variables, *self._constraints])
        self.is_discrete = any(trees.whole_entries(v).any() for v in self.variables)
        """Whether some variable is boolean or integer."""

    @property
    def constraints(self) -> list[cp.Constraint]:
        """The constraints as they were declared, in a new list."""
        return list(self._constraints)

    @property
    def hull(self) -> Oracle | None:
        """An oracle whose answers' hull holds K, where the constraints alone allow more."""
        outer = self.outer_oracle
        return self.integers or (outer if outer and outer.confines else None)

    @cached_property
    def integers(self) -> IntegerOracle | None:
        """The integer solver over the allowed points, if K is discrete."""
        return IntegerOracle(self) if self.is_discrete else None

    def where(self, *constraints: cp.Constraint) -> Self:
        """The part of this set that also obeys further constraints.

        Args:
            *constraints: CVXPY constraints in `K.x`, or lists of them.

        Returns:
            A new set. This one is unchanged.

        Raises:
            DeclarationError: A constraint is not convex by the DCP rules.

        >>> K = simplex(2)
        >>> K.where(K.x[0] <= 0.25).argmin([1, 2])
        array([0.25, 0.75])
        """
        listed = [
            each
            for item in constraints
            for each in (item if isinstance(item, list | tuple) else [item])
        ]
        smaller = object.__new__(type(self))
        smaller.__dict__.update(self.__getstate__())
        smaller._declare([*self._constraints, *listed])
        if smaller.is_discrete and self.outer_oracle and self.outer_oracle.confines:
            raise DeclarationError(_TWO_ORACLES)
        oracle = None if smaller.is_discrete else self.oracle
        smaller.oracle = oracle and oracle.where(self.x, listed)
        return smaller

    def decompose(self, point: Action) -> list[tuple[Any, float]]:
        """Write a point as a mix of a bounded polytope's vertices, or of a discrete set's points.

        Args:
            point: A point of K's convex hull, shaped like x.

        Returns:
            Pairs of a point of K and its share, heaviest first; at most one more than x's entries.

        Raises:
            DeclarationError: K is continuous, and curved or unbounded.
            InputError: The point lies outside the hull.

        >>> [(vertex, round(share, 6)) for vertex, share in simplex(3).decompose([0.25, 0, 0.75])]
        [(array([0., 0., 1.]), 0.75), (array([1., 0., 0.]), 0.25)]
        """
        vertices, shares = decomposed(self, self.layout.flatten(point))
        return list(zip(map(self.layout.unflatten, vertices), shares.tolist(), strict=True))

    def sample(self, point: Action, rng: np.random.Generator | int | None = None) -> Any:
        """Draw from `decompose(point)`, whose errors it raises.

        Args:
            point: A point of K's convex hull, shaped like x.
            rng: A NumPy generator or a seed.

        Returns:
            A random point of K that equals `point` on average.

        >>> simplex(3).sample([0.25, 0, 0.75], rng=0)
        array([0., 0., 1.])
        """
        vertices, shares = decomposed(self, self.layout.flatten(point))
        return self.layout.unflatten(vertices[as_generator(rng).choice(shares.size, p=shares)])

    def argmin(self, cost: Action) -> Action:
        """A point of the set with the least linear cost.

        Args:
            cost: One number for each entry of x, in its shape.

        Returns:
            Among ties, the point nearest the origin, unless an oracle or an integer solver picks.
            Under a limit on the solver's work, it is the best allowed point found.

        Raises:
            EmptySetError: K has no point.
            UnboundedError: The cost falls without limit.

        >>> simplex(3).argmin([2, 1, 3])
        array([0., 1., 0.])
        """
        return (self.geometry if self.oracle or self.hull else self._euclidean).argmin(
            cost, weight=0
        )

    def contains(self, point: Action, *, tolerance: float | None = None) -> bool:
        """Whether `point` obeys every constraint, to within a millionth of the constraint's size.

        Args:
            point: An action, shaped like x.
            tolerance: An absolute one instead. It grows in proportion once a constraint's sides
                pass 10,000.

        Returns:
            The answer, which covers whole numbers too. Where it cannot be read off, as with
            auxiliary variables, it is whether some point of K is that near in every entry.

        Raises:
            InputError: The point has another shape than x, or is not finite.

        >>> simplex(2).contains([0.5, 0.5])
        True
        """
        from olcvx.geometry.geometry import sizes_of

        flat, is_relative = self.layout.flatten(point), tolerance is None
        limit = (
            _OUTSIDE if tolerance is None else positive_number(tolerance, "tolerance", or_zero=True)
        )
        is_unsure = len(self.variables) > len(self.layout.variables)
        if self.integers is None:
            is_unsure |= self.hull is not None
        elif (np.abs(flat - flat.round()) > limit)[self.integers.whole[: flat.size]].any():
            return False
        if not is_unsure:
            values, sizes = self.layout.values(flat), sizes_of(self.geometry)
            can_screen = is_relative and not self.parameters
            for rule in self._screen.in_doubt(flat, limit) if can_screen else sizes.rules:
                excess = violation(rule, values, sizes.of_rule(rule) if is_relative else None)
                if excess > limit:
                    return False
                is_unsure |= isnan(excess)
        if not is_unsure:
            return True
        units = sizes_of(self.geometry).entries[: flat.size] if is_relative else 1.0
        if not self.is_discrete:
            # A projection is compiled once, and settles all but the points just outside.
            with suppress(SolveError):
                step = self._euclidean.step(-flat)
                if (np.abs(flat - step.point) <= limit * units).all():
                    return True
                doubt = limit * units + _OUTSIDE * sizes_of(self.geometry).entries[: flat.size]
                if (
                    np.linalg.norm(flat - step.point)
                    > np.linalg.norm(doubt) + (2 * step.gap) ** 0.5
                ):
                    return False
        return self._distance_to(flat, units) <= limit

    @cached_property
    def _euclidean(self) -> "Geometry":
        from olcvx.geometry.geometry import Geometry

        return Geometry(self, cp.sum_squares(self.layout.vector()) / 2)

    @cached_property
    def _screen(self) -> AffineScreen:
        from olcvx.geometry.geometry import sizes_of

        return AffineScreen(sizes_of(self.geometry))

    def _distance_to(self, flat: Array, units: Array | float) -> float:
        from olcvx.geometry.geometry import Geometry

        distance = cp.norm_inf((self.layout.vector() - flat) / units)
        try:
            if self.is_discrete:
                nearest = IntegerOracle(self, distance).ask(0 * flat, effort=np.inf).point
                return float(np.abs((nearest[: flat.size] - flat) / units).max())
            return Geometry(copy.copy(self), distance).centre.value
        except EmptySetError:
            return np.inf

    @property
    def units(self) -> Array:
        """Each entry's natural size, as a flat vector, read from the constraints' data.

        >>> box([0, 0], [1e6, 2]).units
        array([1.e+06, 2.e+00])
        """
        return self.geometry.units

    @cached_property
    def compiled(self) -> dict[Any, Any]:
        """Where geometries on this set keep the work that they share."""
        return {}

    @cached_property
    def geometry(self) -> "Geometry":
        """The set with no regularizer, whose steps are linear."""
        from olcvx.geometry.geometry import Geometry

        return Geometry(self, None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        trees.renumber([*self.variables, *self._constraints])

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # A declaration never changes, and the user's losses and Parameters refer to this one.
        return copy.copy(self)

    def _summary(self) -> tuple[str, list[str]]:
        shapes = ", ".join(f"{v.name()} of shape {v.shape}" for v in self.layout.variables)
        lines = [
            f"{variable.name()} is {'bounded' if name == 'bounds' else name}"
            for variable in self.variables
            for name, value in variable.attributes.items()
            if value is not None and value is not False
        ]
        lines += [as_typed(constraint) for constraint in self._constraints[:10]]
        if len(self._constraints) > 10:
            lines.append(f"and {len(self._constraints) - 10} more constraints")
        return f"{type(self).__name__} over {shapes}", lines or ["no constraints"]

    def __repr__(self) -> str:
        title, lines = self._summary()
        return "\n  ".join([title, *lines])

    def _repr_html_(self) -> str:
        title, lines = self._summary()
        items = "".join(f"<li><code>{html.escape(line)}</code></li>" for line in lines)
        return f'<div class="tex2jax_ignore"><b>{html.escape(title)}</b><ul>{items}</ul></div>'


def _check_action(x: Any) -> None:
    variables = list(x.values()) if isinstance(x, Mapping) else [x]
    for variable in variables or [x]:
        if not isinstance(variable, cp.Variable):
            raise DeclarationError(
                f"x must be a cp.Variable or a dict of them; got {trees.describe(variable)}. "
                "To act on an expression, declare a variable and constrain it to equal that."
            )
        if variable.size == 0:
            raise DeclarationError(f"x has no entries: its shape is {variable.shape}.")
    if len(trees.variables_in(variables)) < len(variables):
        raise DeclarationError("x holds one variable under two names. List each variable once.")


def _check_variable(variable: cp.Variable) -> None:
    _check_size(variable.size)
    if variable.bounds is not variable.attributes["bounds"]:
        raise DeclarationError(
            f"The bounds of {variable.name()} were set after it was made, and CVXPY ignores such "
            "bounds. Give bounds= to cp.Variable, or write them as constraints."
        )
    if variable.is_complex():
        raise DeclarationError(
            f"The variable {variable.name()} is complex. "
            "Declare its real and imaginary parts as two real variables."
        )


def _check_constraint(position: int, constraint: Any) -> None:
    if not isinstance(constraint, cp.Constraint):
        raise DeclarationError(
            f"constraints[{position}] is not a CVXPY constraint: {trees.describe(constraint)}. "
            "Write a comparison that involves a variable, such as x >= 0."
        )
    trees.require_real_data(constraint, f"constraints[{position}]")
    if isinstance(constraint, cp.constraints.FiniteSet) or not constraint.is_dcp():
        raise DeclarationError(
            f"constraints[{position}] is not convex by CVXPY's DCP rules: "
            f"{trees.describe(constraint)}. "
            "Write it as convex <= concave, or as affine == affine. A choice among cases takes "
            "boolean variables."
        )


def _check_size(size: int) -> int:
    if size > _MOST_ENTRIES:
        raise DeclarationError(
            f"A variable has {size:,} entries, and the limit is {_MOST_ENTRIES:,}."
        )
    return size


def _vector(n: int) -> cp.Variable:
    return cp.Variable(_check_size(whole_number(n, "n")), name="x")


def simplex(n: int) -> ActionSet:
    """The probability distributions over n choices.

    Args:
        n: The number of choices.

    Returns:
        The set x ≥ 0, Σ x = 1.

    Raises:
        DeclarationError: n is not a whole number above 0.

    >>> simplex(3).argmin([2, 1, 3])
    array([0., 1., 0.])
    """
    x = _vector(n)
    return ActionSet(x, [x >= 0, cp.sum(x) == 1])


def ball(n: int, radius: float = 1, norm: float | str = 2) -> ActionSet:
    """The vectors whose p-norm is at most a radius.

    Args:
        n: The number of entries.
        radius: A number or a Parameter.
        norm: p, which is at least 1, or "inf".

    Returns:
        The ball around the origin.

    Raises:
        DeclarationError: `radius` is negative, or `norm` is below 1.

    >>> ball(2).contains([0.6, 0.8])
    True
    """
    x = _vector(n)
    if norm not in ("inf", np.inf) and positive_number(norm, "norm") < 1:
        raise DeclarationError(f"norm must be at least 1 for the ball to be convex; got {norm}.")
    if not isinstance(radius, cp.Expression):
        radius = positive_number(radius, "radius", or_zero=True)
    return ActionSet(x, [cp.norm(x, norm) <= radius])


def box(lower: ArrayLike, upper: ArrayLike) -> ActionSet:
    """The points between two bounds.

    Args:
        lower: A number or an array, which may be infinite.
        upper: The same. The two are broadcast together.

    Returns:
        A set whose x has the bounds' shape.

    Raises:
        DeclarationError: The shapes do not match, or the box is empty.

    >>> box([0, 0], 1).argmin([1, -1])
    array([0., 1.])
    """
    low, high = as_array(lower, "lower"), as_array(upper, "upper")
    try:
        low, high = np.broadcast_arrays(low, high)
    except ValueError:
        raise DeclarationError(
            f"lower has shape {low.shape} and upper has shape {high.shape}. Give them one shape."
        ) from None
    wrong = ~(low <= high) | (low == np.inf) | (high == -np.inf)
    if wrong.any():
        raise DeclarationError(
            f"The box is empty: no number lies between lower = {low[wrong][0]} and "
            f"upper = {high[wrong][0]}. Each lower bound must be at most its upper bound."
        )
    x = cp.Variable(low.shape, name="x")
    constraints = []
    for bound, sign in [(low, -1), (high, 1)]:
        finite = np.isfinite(bound)
        if finite.any():
            entries, limit = (x, bound.copy()) if finite.all() else (x[finite], bound[finite])
            constraints.append(entries <= limit if sign > 0 else entries >= limit)
    return ActionSet(x, constraints)


def polytope(A: Any, b: ArrayLike) -> ActionSet:
    """The points with Ax ≤ b.

    Args:
        A: A dense or sparse matrix.
        b: One limit for each row.

    Returns:
        A set whose x has an entry for each column.

    Raises:
        DeclarationError: The shapes do not match, or an entry is not a number.

    >>> polytope([[1, 1], [-1, 0], [0, -1]], [1, 0, 0]).argmin([-1, -2])
    array([0., 1.])
    """
    matrix = sp.csr_array(A, dtype=float, copy=True) if sp.issparse(A) else as_array(A, "A")
    limits = as_array(b, "b")
    if matrix.ndim != 2 or limits.shape != matrix.shape[:1]:
        raise DeclarationError(
            f"A has shape {matrix.shape} and b has shape {limits.shape}. "
            "Give a matrix A, and one entry of b for each of its rows."
        )
    if not np.isfinite(abs(matrix).sum()) or np.isnan(limits).any():
        raise DeclarationError("A or b has an entry that is NaN or infinite. Give numbers.")
    x = cp.Variable(matrix.shape[1], name="x")
    return ActionSet(x, [matrix @ x <= limits])
