"""Tell whether two declarations are the same, without relying on how CVXPY holds them.

Class names, ids and the shape of a tree change between processes and releases, but what an
expression computes does not. So each one is known by its values at a few fixed points.
Everything that decides those numbers is part of the file format, and must never change.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from math import isclose, isfinite, prod, sqrt
from typing import Any

import cvxpy as cp
import numpy as np

from olcvx._util.arrays import Array
from olcvx.expressions import calculus, trees
from olcvx.sets.action_set import ActionSet

# Entries of each probe lie between these. The positive probes after the first make square
# matrices positive definite; the small ones fit narrow domains, and the large ones pass kinks.
_RANGES = [(0.1, 0.9), (0.5, 1.5), (1e-5, 2e-5), (1e3, 2e3), (-3.0, 3.0), (-2e3, -1e3)]
_ATTRIBUTES = ("nonneg", "nonpos", "pos", "neg", "symmetric", "diag", "PSD", "NSD")
_RELATIONS = {cp.constraints.Inequality: "<=", cp.constraints.Equality: "=="}

Sketch = list[float | None]


class Fingerprint:
    """The named parts of a declaration: sets, expressions, arrays and plain options."""

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = {name: part for name, part in parts.items() if part is not None}
        sets = [part for part in self.parts.values() if isinstance(part, ActionSet)]
        terms = [part for part in self.parts.values() if isinstance(part, cp.Expression)]
        variables = trees.variables_in([*(v for K in sets for v in K.variables), *terms])
        parameters = trees.parameters_in([*(p for K in sets for p in K.parameters), *terms])
        held = {p.id: _probe(p.shape, -1 - i, 1) for i, p in enumerate(parameters)}
        self._probes = [
            held | {v.id: _probe(v.shape, i, kind) for i, v in enumerate(variables)}
            for kind in range(len(_RANGES))
        ]
        self.data = {name: self._of(part) for name, part in self.parts.items()}

    def difference(self, saved: Mapping[str, Any], ignored: Sequence[str] = ()) -> str | None:
        """The first part that is not as in `saved`, in words."""
        for name in self.data | dict(saved):
            here, there = self.data.get(name), saved.get(name)
            if name in ignored or _agree(here, there):
                continue
            if isinstance(self.parts.get(name), ActionSet) and there is not None:
                if found := _set_difference(self.parts[name], self.data[name], there):
                    return f"{name} differs: {found}"
            elif isinstance(here, dict) or isinstance(there, dict):
                return f"{name} differs: it is {_shown(here)} here, and was {_shown(there, here)}"
            else:
                return f"{name} is {_shown(here)} here, and was {_shown(there)}"
        return None

    def _of(self, part: Any) -> Any:
        if isinstance(part, ActionSet):
            return {
                "names": part.layout.names and [str(name) for name in part.layout.names],
                "variables": [self._of_variable(v) for v in part.layout.variables],
                "auxiliary": [
                    self._of_variable(v) for v in part.variables[len(part.layout.variables) :]
                ],
                "constraints": [self._of_constraint(c) for c in part.constraints],
            }
        if isinstance(part, cp.Expression):
            return {"text": trees.describe(part, 96), "sketch": self._sketch(part)}
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            return {"shape": list(part.shape), "sketch": [_digest(part)], "size": part.size}
        text = json.dumps(part, default=_plain)
        if len(text) > 100:
            return {"sha256": hashlib.sha256(text.encode()).hexdigest()}
        return json.loads(text, parse_constant=str)

    def _of_variable(self, variable: cp.Variable) -> dict[str, Any]:
        found: dict[str, Any] = {
            "shape": [int(length) for length in variable.shape],
            "attributes": [name for name in _ATTRIBUTES if variable.attributes[name]],
        }
        if variable.attributes["bounds"] is not None:
            found["bounds"] = [self._of_side(b, variable.shape) for b in variable.bounds]
        if (whole := trees.whole_entries(variable)).any():
            found["attributes"] += [n for n in ("boolean", "integer") if variable.attributes[n]]
            found["whole"] = self._of(1.0 * np.atleast_1d(whole))
        if variable.sparse_idx is not None:
            free = np.zeros(variable.shape)
            free[variable.sparse_idx] = 1
            found["sparsity"] = self._of(free)
        return found

    def _of_constraint(self, constraint: cp.Constraint) -> dict[str, Any]:
        relation = _RELATIONS.get(type(constraint))
        shape = constraint.shape if relation else None
        sides = [*constraint.args, *([constraint.alpha] if hasattr(constraint, "alpha") else [])]
        return {
            "relation": relation or type(constraint).__name__,
            "sides": [self._of_side(side, shape) for side in sides],
        }

    def _of_side(self, side: Any, shape: tuple[int, ...] | None) -> dict[str, Any]:
        side = side if isinstance(side, cp.Expression) else cp.Constant(side)
        shape = side.shape if shape is None else shape
        return {"size": int(prod(shape)), "sketch": self._sketch(side, shape)}

    def _sketch(self, node: cp.Expression, shape: tuple[int, ...] | None = None) -> Sketch:
        """One number for each probe, or None where the expression has no value."""
        sketch: Sketch = []
        for probe in self._probes:
            value = _value(node, probe)
            if node.args and not np.isfinite(value).all():
                sketch.append(None)
            else:
                sketch.append(_digest(value if shape is None else np.broadcast_to(value, shape)))
        if any(number is not None for number in sketch):
            return sketch
        # No probe lies in the domain, so the arguments have to tell.
        parts = np.array([self._sketch(argument) for argument in node.args], dtype=float)
        mixed = _spread(len(parts), 0) @ np.nan_to_num(parts)
        return mixed.tolist()


def _value(node: cp.Expression, probe: dict[int, Array]) -> Array:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(calculus.evaluate(node, probe), dtype=float)
    except (ValueError, ArithmeticError):  # such as a matrix that is not positive definite
        return np.full(node.shape, np.nan)


def _spread(size: int, stream: int) -> Array:
    """Scattered numbers in (0, 1), in whole-number arithmetic so that they never change."""
    modulus = 2**31 - 1
    state = (np.arange(1, size + 1, dtype=np.int64) * 48271 + stream * 69621) % modulus
    for _ in range(3):
        state = (state * state + 1013904223) % modulus
    return (state + 0.5) / modulus


def _probe(shape: tuple[int, ...], position: int, kind: int) -> Array:
    low, high = _RANGES[kind]
    point = low + (high - low) * _spread(prod(shape), 8 * position + kind + 1).reshape(shape)
    if kind and low > 0 and len(shape) == 2 and shape[0] == shape[1]:
        point = (point + point.T) / 2 + shape[0] * high * np.eye(shape[0])
    return point


def _digest(values: Array) -> float:
    """A weighted sum on a log-like scale, so that a huge entry does not hide a small one."""
    tame = np.clip(np.nan_to_num(np.ravel(values), nan=0.0), -1e300, 1e300)
    return float(np.sum((1 + _spread(tame.size, 0)) * np.arcsinh(1e3 * tame)))


def _agree(here: Any, there: Any) -> bool:
    if isinstance(here, list) and isinstance(there, list):
        return len(here) == len(there) and all(map(_agree, here, there))
    if isinstance(here, float) and isinstance(there, float):
        return isclose(here, there, rel_tol=1e-12)
    if not (isinstance(here, dict) and isinstance(there, dict)):
        return bool(here == there)
    names = (here.keys() | there.keys()) - {"text", "sketch"}
    if not all(_agree(here.get(name), there.get(name)) for name in names):
        return False
    if "sketch" not in here or "sketch" not in there:
        return here.keys() == there.keys()
    # Constants worked out on another machine may differ in their last digits.
    tolerance = 1e-9 * sqrt(here.get("size", 1))
    pairs = zip(here["sketch"], there["sketch"], strict=True)
    gaps = [abs(a - b) for a, b in pairs if a is not None and b is not None]
    return bool(gaps) and all(isfinite(gap) and gap <= tolerance for gap in gaps)


def _set_difference(K: ActionSet, here: dict[str, Any], there: dict[str, Any]) -> str | None:
    if here["names"] != there["names"]:
        return f"x has the keys {here['names']} here, and had {there['names']}"
    for group, what in [("variables", "x"), ("auxiliary", "an auxiliary variable")]:
        if len(here[group]) != len(there[group]):
            return f"it has {len(here[group])} auxiliary variables, and had {len(there[group])}"
        for new, old in zip(here[group], there[group], strict=True):
            if new["shape"] != old["shape"]:
                return f"{what} has shape {tuple(new['shape'])} here, and had {tuple(old['shape'])}"
            if not _agree(new, old):
                return f"the bounds or attributes of {what} are not the saved ones"
    # In any order, since a list of constraints may come from looping over a Python set.
    unmatched = list(there["constraints"])
    for position, new in enumerate(here["constraints"]):
        match = next((i for i, old in enumerate(unmatched) if _agree(new, old)), None)
        if match is None:
            text = trees.describe(K.constraints[position], 96)
            return f"constraints[{position}] ({text}) is not among the saved constraints"
        del unmatched[match]
    if unmatched:
        return f"the saved constraints[{there['constraints'].index(unmatched[0])}] is missing here"
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(json.dumps(item, default=_plain) for item in value)
    if callable(value):
        return "a function"
    # The default repr holds an address, which no other process would match.
    return type(value).__name__ if type(value).__repr__ is object.__repr__ else repr(value)


def _shown(data: Any, beside: Any = None) -> str:
    if not isinstance(data, dict):
        return "not given" if data is None else str(data)
    text = data.get("text", "given")
    return "otherwise" if isinstance(beside, dict) and beside.get("text", "given") == text else text
