"""Match the entries of a saved x to those of a new one, for `load(adapt=True)`."""

from collections import Counter
from collections.abc import Iterable, Mapping
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Indices
from olcvx.errors import InputError
from olcvx.expressions.layout import Layout
from olcvx.losses.labels import Labels


class EntryMap:
    """Where each entry of the new x was in the saved one.

    Attributes:
        source: Each entry's place in the saved x, or −1.
        is_new: The entries that were not there.
        is_same: Whether every entry is where it was.
        labels: The labels that the learner has from now on.
    """

    def __init__(
        self, layout: Layout, saved: Mapping[str, Any], known: Labels | None, labels: Any
    ) -> None:
        shapes = [tuple(variable["shape"]) for variable in saved["variables"]]
        starts = np.cumsum([0, *map(prod, shapes)])
        parts = dict(zip(saved["names"] or [None], zip(starts, shapes, strict=False), strict=True))
        given = {} if labels is None else _axes_in(labels, layout)
        axes: dict[Any, Any] = {}
        sources = []
        for key, shape in zip(layout.names or [None], layout.shapes, strict=True):
            if (part := parts.get(key if key is None else str(key))) is None:
                sources.append(np.full(prod(shape), -1))
                axes |= {key: given[key]} if key in given else {}
                continue
            before = known.axes.get(key) if known else None
            sources.append(_sources(part[0], part[1], shape, before, given.get(key)))
            if now := given.get(key) or (before if part[1] == shape else None):
                axes[key] = now
        self.source, self._size = np.concatenate(sources), int(starts[-1])
        self._shapes = (shapes[0], layout.shapes[0]) if layout.names is None else None
        self.is_new, self.labels = self.source < 0, Labels(axes) if axes else None
        self.is_same = np.array_equal(self.source, np.arange(self._size))
        if self.is_new.all():
            raise InputError(
                "No entry of x is among the saved ones, so there is nothing to carry over. "
                "Check the labels, or start afresh."
            )

    def carried(self, array: Any, like: Any = None) -> Any:
        """An array with its axes over x put in the new order, and 0 for the new entries.

        `like` is the new learner's own array in that place. Without one, the last axis is taken
        to be over x if it is as long.
        """
        if self.is_same or not array.ndim:
            return array
        if self._shapes and len(self._shapes[0]) > 1 and array.shape == self._shapes[0]:
            return self.carried(array.ravel()).reshape(self._shapes[1])
        axes = [array.ndim - 1]
        if isinstance(like, np.ndarray) and like.ndim == array.ndim:
            axes = [axis for axis, length in enumerate(like.shape) if length == self.is_new.size]
        for axis in axes:
            if array.shape[axis] == self._size:
                array = self.along(array, axis)
        return array

    def along(self, array: Any, axis: int) -> Any:
        """An array whose given axis is over x, in the new order."""
        if sp.issparse(array):
            return sp.csr_array(array)[:, self.source] @ sp.diags_array(1.0 * ~self.is_new)
        moved = np.take(array, self.source, axis)
        np.moveaxis(moved, axis, 0)[self.is_new] = 0
        return moved


def _axes_in(labels: Any, layout: Layout) -> dict[Any, tuple[tuple[Any, ...], ...]]:
    shapes = dict(zip(layout.names or [None], layout.shapes, strict=True))
    if layout.names is not None and not (
        isinstance(labels, Mapping) and labels.keys() <= {*shapes}
    ):
        raise InputError(f"labels must be a dict, with a list for any of the keys {layout.names}.")
    found = {}
    for key, names in labels.items() if layout.names else [(None, labels)]:
        lists = names if len(shapes[key]) > 1 else [names]
        is_listed = isinstance(lists, Iterable) and all(map(_is_ordered, lists))
        found[key] = axes = tuple(map(tuple, lists)) if is_listed else ()
        if tuple(map(len, axes)) != shapes[key]:
            raise InputError(
                f"labels must name each entry of x in order, with a list for each axis of its "
                f"shape {shapes[key]}; got {names!r:.60}."
            )
        for axis in axes:
            name, count = Counter(map(str, axis)).most_common(1)[0]
            if count > 1:
                raise InputError(f"labels has {name!r} twice. Give each entry its own.")
    return found


def _is_ordered(names: Any) -> bool:
    return isinstance(names, Iterable) and not isinstance(names, str | set | frozenset)


def _sources(
    start: int, before: tuple[int, ...], shape: tuple[int, ...], known: Any, given: Any
) -> Indices:
    """The saved place of each entry of one variable, or −1."""
    if given and not known:
        raise InputError(
            "labels is given, but the saved learner had seen no labelled loss to match them to. "
            "Leave labels out, to match the entries by position."
        )
    before, shape = before or (1,), shape or (1,)
    if len(before) != len(shape):
        raise InputError(f"x has shape {shape} here and had {before}, so its entries do not match.")
    places = []
    for axis, (old, new) in enumerate(zip(before, shape, strict=True)):
        # As text, which is how a state file keeps a date.
        where = {str(name): i for i, name in enumerate(known[axis] if given else range(old))}
        places.append([where.get(str(name), -1) for name in (given[axis] if given else range(new))])
    # The padding at the far end of each axis is what −1 picks.
    table = np.pad(start + np.arange(prod(before)).reshape(before), (0, 1), constant_values=-1)
    return table[np.ix_(*places)].ravel()
