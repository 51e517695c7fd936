"""The natural size of each entry, atom and constraint of a declaration, from its data alone.

Sizes are estimates that only set units. Each follows a change of unit exactly.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array, Indices, Mask
from olcvx.expressions import calculus, trees
from olcvx.expressions.atoms import record_of
from olcvx.expressions.intervals import COMPARISONS, Intervals
from olcvx.expressions.layout import Layout

# A bound this many times farther than the rows that share its entry, as x <= 1e12 may be, is
# unlikely to say how large the entry is.
_FAR = 1e4
# An interval narrower than this share of its distance from 0 is a point.
_POINT = 1e-9
# Sizes within this factor of 1 need no unit, and those within the second of each other share one.
_ORDINARY, _ALIKE = 64, 16
# Each source of sizes is passed through the rows at most this many times.
_PASSES = 4


class Size(NamedTuple):
    """For each entry of an expression, how much it varies, and how large it gets. 0 is unknown."""

    spread: Any
    peak: Any


class Sizes:
    """Sizes in a declaration, at the present values of its Parameters.

    >>> x = cp.Variable(2)
    >>> Sizes(Layout(x), [cp.norm(cp.multiply([1, 1e3], x)) <= 5e6], []).entries
    array([5000000.,    5000.])
    """

    def __init__(
        self, layout: Layout, constraints: Sequence[cp.Constraint], terms: Sequence[cp.Expression]
    ) -> None:
        self.layout = layout
        self.attributes = [trees.implied_constraints(v, v) for v in layout.variables]
        attributes = [rule for rules in self.attributes for rule in rules]
        self.rules = [*constraints, *attributes, *trees.domain_of(constraints)]
        """All that holds on the set."""
        self.domain = trees.domain_of(terms)
        """All that holds where the terms are finite."""
        nodes = list(trees.walk([*self.rules, *self.domain, *terms]))
        self._frozen = dict(zip(map(id, nodes), trees.freeze(nodes), strict=True))
        rules, domain, frozen_terms = (
            [self._frozen[id(node)] for node in group] for group in (self.rules, self.domain, terms)
        )
        self._found = found = Intervals(layout, [*rules, *domain], frozen_terms)
        self._pieces = {id(piece.atom): position for position, piece in enumerate(found.pieces)}
        found.impose(rules)
        self._high = found.high.copy()
        self.doubtful = [r for r in self.domain if not found.implies(self._frozen[id(r)])]
        """The rules of the domain that the set may break."""
        if self.doubtful:
            kinds = tuple({type(rule) for rule in self.doubtful})
            stated = {trees.signature([rule]) for rule in self.rules if isinstance(rule, kinds)}
            self.doubtful = [r for r in self.doubtful if trees.signature([r]) not in stated]
            found.impose(domain)
        self.lower = found.lower[: layout.size]
        with np.errstate(all="ignore"):
            self.limits = _spread_of(found.lower, found.upper)[: layout.size]
            """How far each entry can range by its bounds; infinite where they do not say."""
            self.entries = self._estimated()
            self.measure()

    def with_entries(self, entries: Array) -> Self:
        """The sizes of everything else, if the entries have these."""
        other = copy(self)
        other.entries = entries
        with np.errstate(all="ignore"):
            other.measure()
        return other

    def is_near(self, other: "Sizes") -> bool:
        """Whether the sizes at other values of the Parameters call for much the same units."""
        own, theirs = (np.concatenate([s.entries, *s.rows]) for s in (self, other))
        low, high = np.minimum(np.where(own == 0, theirs, own), theirs), np.maximum(own, theirs)
        is_ordinary = (theirs == 0) | ((low > 1 / _ORDINARY) & (high < _ORDINARY))
        return bool((is_ordinary | (high <= _ALIKE * np.minimum(own, theirs))).all())

    def of_rule(self, rule: cp.Constraint) -> list[Array]:
        """How much each side of a constraint varies, in its own shape."""
        frozen = self._frozen[id(rule)]
        places = self._found.rule_rows[id(frozen)]
        shapes = [rule.shape] if len(places) < len(rule.args) else [a.shape for a in rule.args]
        return [self.rows.spread[r].reshape(s) for r, s in zip(places, shapes, strict=True)]

    def uncancelled(self, node: cp.Expression | cp.Constraint) -> Array:
        """0 where a sum, or a comparison's two sides, cancel but for rounding, and 1 elsewhere."""
        frozen = self._frozen.get(id(node))
        found = self._found.cancelled.get(
            id(frozen.expr if isinstance(frozen, COMPARISONS) else frozen)
        )
        return (
            np.ones(()) if found is None or node.parameters() else 1.0 - found.reshape(node.shape)
        )

    def possible_excess(self, rule: cp.Constraint) -> Array:
        """How far each entry of a doubtful inequality might rise above 0 on the set."""
        return self._high[self._found.rule_rows[id(self._frozen[id(rule)])][0]]

    def of_term(self, position: int) -> float:
        return float(self.rows.spread[self._found.term_rows[position]].max())

    def of_arguments(self, atom: Any) -> list[Size] | None:
        """The sizes of the arguments, in their own shapes, if the atom can change their unit."""
        frozen = self._frozen.get(id(atom))
        if frozen is None or not record_of(frozen).degrees(frozen) or frozen.is_constant():
            return None
        if isinstance(frozen, cp.cumsum):
            # It is affine, so nothing has measured its argument. Try a point of the entries' size.
            with np.errstate(all="ignore"):
                point = self.entries * np.random.default_rng(0).uniform(0.5, 1, self.entries.size)
                size = _finite(calculus.evaluate(frozen.args[0], self.layout.values(point))).max()
            return [Size(size, size)]
        position = self._pieces.get(id(frozen))
        return None if position is None else self._arguments(position, self.rows)

    def _estimated(self) -> Array:
        """Each entry's size by its bounds, or else by the rows that it is in."""
        found, count = self._found, self.layout.size
        sizes = _finite(_spread_of(found.lower, found.upper))
        levels = np.maximum(*(_finite(end - found.shift) for end in (found.floor, found.ceiling)))
        is_shared = np.diff(found.matrix.indptr) > 1
        if is_shared.any():
            typical = self._typical(levels * is_shared)
            is_far = (sizes > _FAR * typical) & (typical > 0)
            sizes[is_far] = typical[is_far]
        is_bound = np.isfinite(found.floor) | np.isfinite(found.ceiling)
        for rule in self.rules:
            for rows in found.rule_rows[id(self._frozen[id(rule)])]:
                is_bound[rows] = True
        # The constraints speak first, then the numbers inside atoms, and last an atom's own scale.
        inside = self._inner_levels()
        for stage in (levels * is_shared, levels, np.maximum(levels, _finite(found.shift)), inside):
            for _ in range(_PASSES):
                if sizes[:count].all():
                    return sizes[:count]
                known = np.count_nonzero(sizes)
                spread = self._passed_up(sizes, sizes.copy()).spread
                reached = np.maximum(self._passed_down(sizes), spread * is_bound)
                stage[[rows.start for rows in found.term_rows]] = 0
                sizes = np.where(sizes > 0, sizes, self._typical(np.maximum(stage, reached)))
                if np.count_nonzero(sizes) == known:
                    break
        for part in self.layout.slices:
            sizes[part] = np.where(sizes[part] > 0, sizes[part], sizes[part].max() or 1.0)
        return sizes[:count]

    def _inner_levels(self) -> Array:
        """For each argument, the size at which its atom is near 1."""
        levels = np.zeros(self._found.shift.size)
        for piece, places in zip(self._found.pieces, self._found.argument_rows, strict=True):
            for rows in filter(None, places):
                levels[rows] = record_of(piece.atom).knee(piece.atom)
        return levels

    def _typical(self, levels: Array) -> Array:
        """For each column, the median size at which it alone would fill a row of these levels."""
        matrix = self._found.matrix
        ratios = levels[self._found.entry_rows] / np.abs(matrix.data)
        return _medians(matrix.indices, ratios, ratios > 0, matrix.shape[1])

    def _passed_down(self, sizes: Array) -> Array:
        """The levels of the arguments of the atoms whose own size is known."""
        found = self._found
        levels = np.zeros(found.shift.size)
        for (atom, columns, _), places in zip(found.pieces, found.argument_rows, strict=True):
            record, size = record_of(atom), sizes[columns]
            degree, *others = record.degrees(atom) or (0,)
            if degree and places[0] and size.any():
                size = size if size.size == atom.args[0].size else size.max()
                levels[places[0]] = _finite(size ** (1 / degree)) * (
                    record.knee(atom) if others else 1
                )
        return levels

    def measure(self) -> None:
        found, count = self._found, self.layout.size
        spread = np.append(self.entries, np.zeros(found.lower.size - count))
        nearest = _finite(np.clip(0, found.lower, found.upper))
        self.rows = self._passed_up(spread, np.maximum(spread, nearest) * (spread > 0))

    def _passed_up(self, spread: Array, peak: Array) -> Size:
        """The sizes of the rows. On the way, a piece of no known size takes its arguments'."""
        found = self._found
        rows = Size(np.zeros(found.shift.size), np.zeros(found.shift.size))
        most = Size(_spread_of(found.low, found.high), np.fmax(-found.low, found.high))
        for position, (atom, columns, _) in enumerate(found.pieces):
            for place in filter(None, found.argument_rows[position]):
                self._fill(rows, place, Size(spread, peak), most)
            value = _value_size(atom, self._arguments(position, rows))
            cap = np.fmax(-found.lower[columns], found.upper[columns])
            for sizes, own in zip((spread, peak), value, strict=True):
                own = np.minimum(_finite(own).ravel(), np.where(cap > 0, cap, np.inf))
                sizes[columns] = np.where(sizes[columns] > 0, sizes[columns], own)
        self._fill(rows, slice(0, found.shift.size), Size(spread, peak), most)
        return rows

    def _fill(self, rows: Size, place: slice, columns: Size, most: Size) -> None:
        """Give each of these rows the size of its largest term."""
        found = self._found
        entries = slice(found.matrix.indptr[place.start], found.matrix.indptr[place.stop])
        factors, which = np.abs(found.matrix.data[entries]), found.matrix.indices[entries]
        for sizes, own in zip(rows, columns, strict=True):
            np.maximum.at(sizes, found.entry_rows[entries], factors * own[which])
        rows.peak[place] = np.maximum(rows.peak[place], _finite(found.shift[place]))
        if place.stop - place.start < found.shift.size:  # an argument, which its atom may confine
            for sizes, cap in zip(rows, most, strict=True):
                sizes[place] = np.minimum(
                    sizes[place], np.where(cap[place] > 0, cap[place], np.inf)
                )

    def _arguments(self, position: int, rows: Size) -> list[Size]:
        atom, places = self._found.pieces[position].atom, self._found.argument_rows[position]
        return [
            Size(*(sizes[place].reshape(argument.shape) for sizes in rows))
            if place
            else Size(np.zeros(()), abs(argument.value))
            for argument, place in zip(atom.args, places, strict=True)
        ]


def common_size(atom: Any, arguments: list[Size]) -> Size:
    """The one size of the arguments that vary, for each entry if the atom acts on each."""
    varying = [size for size, a in zip(arguments, atom.args, strict=True) if not a.is_constant()]
    if record_of(atom).is_entrywise and not record_of(atom).scales_held:
        tables = ([np.broadcast_to(s, atom.shape) for s in part] for part in zip(*varying))  # noqa: B905
        return Size(*(np.max(table, axis=0) for table in tables))
    return Size(*(np.float64(max(map(np.max, part))) for part in zip(*varying, strict=True)))


def _value_size(atom: Any, arguments: list[Size]) -> Size:
    record = record_of(atom)
    if all(argument.is_constant() for argument in atom.args):  # as in a perspective
        return Size(np.ones(1), np.ones(1))
    if record.size:
        return Size(*record.size(atom, *arguments))
    if len(powers := record.degrees(atom)) > 1:
        factor = np.float64(arguments[1].peak.max()) ** powers[1]
        return Size(*(factor * own.max() ** powers[0] for own in arguments[0]))
    spread, peak = common_size(atom, arguments)
    if not powers:
        return Size(spread, np.fmax(peak, 1))
    if powers[0] >= 1:
        return Size(spread ** powers[0], peak ** powers[0])
    return Size(peak ** powers[0] * spread / peak, peak ** powers[0] * (peak > 0))


def _spread_of(lower: Array, upper: Array) -> Array:
    """The largest size in each interval, or its width where it lies far from 0."""
    peak, width = np.fmax(np.abs(lower), np.abs(upper)), upper - lower
    return np.where(width > _POINT * peak, np.minimum(width, peak), peak)


def _finite(numbers: Array) -> Array:
    """Their sizes, with 0 for those that have none."""
    return np.where(np.isfinite(numbers), np.abs(numbers), 0.0)


def _medians(groups: Indices, numbers: Array, used: Mask, count: int) -> Array:
    """The upper median in each group, or 0 in an empty one."""
    groups, numbers = groups[used], numbers[used]
    lengths = np.bincount(groups, minlength=count)
    ordered = np.append(numbers[np.lexsort((numbers, groups))], 0.0)
    return np.where(lengths > 0, ordered[lengths.cumsum() - lengths + lengths // 2], 0.0)
