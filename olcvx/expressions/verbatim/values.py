"""One atom's value, domain and affine map, by CVXPY's own methods. No user's object is changed."""

import pickle
from collections.abc import Iterator
from math import log2
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.suppfunc import SuppFuncAtom
from scipy.special import entr

from olcvx._util.arrays import Array, Indices

# Rows, columns and entries of a sparse matrix.
Triplets = tuple[Indices, Indices, Array]

_LEAST_POSITIVE, _APEX = 1e-300, 1e-3
_OF_DEFINITE_MATRICES = (cp.log_det, cp.tr_inv, cp.von_neumann_entr)


def dense(value: Any) -> Array:
    return np.asarray(value.toarray() if sp.issparse(value) else value, dtype=float)


def value_of(atom: Any, arguments: list[Any]) -> Array:
    """The atom's value, which is not finite outside its domain."""
    try:
        if isinstance(atom, cp.perspective):
            scale = max(arguments[0], _LEAST_POSITIVE**0.25)
            inner = {
                id(v): u / scale for v, u in zip(atom.f.variables(), arguments[1:], strict=True)
            }
            value = scale * _evaluate(atom.f, inner)
        elif isinstance(atom, SuppFuncAtom):
            # CVXPY rounds the argument, and leaves its answer in the variables of the set.
            private, size = pickle.loads(pickle.dumps(atom)), np.abs(arguments[0]).max() or 1.0
            private.args = [cp.Constant(arguments[0] / size)]
            value = size * private.value
        elif isinstance(atom, _OF_DEFINITE_MATRICES):
            value = atom.numeric([(arguments[0] + arguments[0].T) / 2])
        else:
            value = atom.numeric(list(arguments))
    except np.linalg.LinAlgError:
        return np.full(atom.shape, np.nan)
    return dense(value).reshape(atom.shape)


def value_at_edge(atom: Any, arguments: list[Any]) -> Array:
    """The value at the nearest arguments in the domain, which rounding may have left."""
    if isinstance(atom, cp.von_neumann_entr):
        return entr(np.linalg.eigvalsh(np.nan_to_num(arguments[0])).clip(0)).sum()
    if isinstance(atom, Elementwise | cp.Pnorm | cp.atoms.GeoMean):
        value = value_of(atom, [np.maximum(dense(u), _LEAST_POSITIVE) for u in arguments])
        return np.where(np.abs(value) < _LEAST_POSITIVE**-0.1, value, value * np.inf)
    if isinstance(atom, cp.quad_over_lin):
        # Over a denominator of 0, only a numerator that is 0 but for rounding stays small.
        return value_of(atom, [arguments[0], _APEX * np.abs(arguments[0]).max() + _LEAST_POSITIVE])
    return np.full(atom.shape, np.nan)


def _evaluate(node: Any, leaves: dict[int, Array]) -> Any:
    if node.is_constant():
        return node.value
    if id(node) in leaves:
        return leaves[id(node)]
    return value_of(node, [_evaluate(argument, leaves) for argument in node.args])


def domain_of(node: Any) -> list[cp.Constraint]:
    """What a variable's attributes, or an atom by itself, demand."""
    if isinstance(node, cp.Variable):
        return [*node.domain, *_structure(node)]
    if isinstance(node, cp.perspective | SuppFuncAtom):
        return []
    if isinstance(node, cp.Power):
        # CVXPY's `domain` refuses a negative x in x**2.0, which it solves on the whole line.
        p = float(node.p.value)
        is_even = p >= 2 and (log2(p).is_integer() if type(node) is PowerApprox else p % 2 == 0)
        rules = [] if is_even or p in (0, 1) else [node.args[0] >= 0]
    else:
        rules = node._domain()
    return [rule for rule in rules if rule.variables() and rule.is_dcp()]


def _structure(variable: cp.Variable) -> Iterator[cp.Constraint]:
    attributes = variable.attributes
    if variable.ndim > 1 and any(attributes[name] for name in ("symmetric", "PSD", "NSD")):
        yield variable == cp.swapaxes(variable, -1, -2)
    if attributes["boolean"]:
        bits = variable if attributes["boolean"] is True else variable[variable.boolean_idx]
        yield from (bits >= 0, bits <= 1)
    if attributes["diag"]:
        yield cp.multiply(1 - np.eye(variable.shape[0]), variable) == 0
    elif variable.sparse_idx is not None:
        is_zero = np.ones(variable.shape)
        is_zero[variable.sparse_idx] = 0
        yield cp.multiply(is_zero, variable) == 0


def own_jacobian(atom: Any, arguments: list[Any], position: int) -> Triplets | None:
    """CVXPY's Jacobian in one argument, with entries in column-major order, if it has one."""
    if isinstance(atom, SuppFuncAtom):
        return None  # CVXPY would write to the user's variables
    try:
        transposed = atom._grad(list(arguments))[position]
    except (NotImplementedError, TypeError, IndexError, ValueError, np.linalg.LinAlgError):
        return None
    if transposed is None:
        return None
    if not sp.issparse(transposed):
        transposed = np.reshape(transposed, (-1, atom.size))
    table = sp.coo_array(transposed)
    return table.col, table.row, table.data


def affine_jacobian(atom: Any, arguments: list[Any], position: int) -> Triplets:
    """The same for an affine atom. CVXPY takes a millisecond, so the common kinds come first."""
    shape, size = atom.args[position].shape, atom.args[position].size
    if type(atom) is Sum and atom.size == 1:
        return np.zeros(size, np.intp), np.arange(size), np.ones(size)
    if type(atom) is MulExpression and len(shape) == 1:
        factor = arguments[1 - position]
        factor = factor.reshape((1, -1)) if factor.ndim == 1 else factor if position else factor.T
        if factor.shape == (atom.size, size):
            table = sp.coo_array(factor)
            return table.row, table.col, table.data
    zeros = [
        u if a.is_constant() else np.zeros(a.shape)
        for a, u in zip(atom.args, arguments, strict=True)
    ]
    if value_of(atom, zeros).any():  # the constants are added, and are no factors
        zeros = [np.zeros(a.shape) for a in atom.args]

    def image(entries: Array) -> Array:
        zeros[position] = entries.reshape(shape, order="F")
        return value_of(atom, zeros).flatten("F")

    # Where each entry of the value is a multiple of one of the argument's, numbering tells which.
    numbers = np.arange(1.0, size + 1)
    factors, numbered, generic = image(np.ones(size)), image(numbers), image(np.sqrt(numbers))
    rows = np.flatnonzero(factors)
    columns = np.rint(np.nan_to_num(numbered[rows] / factors[rows])).clip(1, size)
    generic[rows] -= factors[rows] * np.sqrt(columns)
    if (np.abs(generic) <= 1e-12 * np.abs(numbered)).all():
        return rows, columns.astype(np.intp) - 1, factors[rows]
    if (found := own_jacobian(atom, arguments, position)) is not None:
        return found
    table = sp.coo_array(np.array([image(1.0 * (numbers == number)) for number in numbers]))
    return table.col, table.row, table.data
