"""Walk and rebuild CVXPY expression trees without touching the user's objects.

`node.args`, `node.copy`, `_domain`, `_psd_test` and the id counter are not CVXPY's documented API.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np
import qdldl
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import Wrap, nsd_wrap, symmetric_wrap
from cvxpy.atoms.atom import Atom
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

from olcvx.errors import DeclarationError
from olcvx.expressions.atoms import parts_of, record_of
from olcvx.expressions.atoms.nested import CONNECTIVES

Node = Any  # an expression or a constraint

# Rounding may put an eigenvalue of a semidefinite matrix with a unit diagonal this low. A diagonal
# entry is 0 under the second share of the largest, and its row must then be under the third.
_EIGENVALUE_FLOOR, _ZERO_PIVOT, _ZERO_ROW = -1e-9, 1e-40, 1e-14


def walk(roots: Iterable[Node], parts: Callable[[Node], list[Node]] = parts_of) -> Iterator[Node]:
    """Yield every distinct node, each after its `parts`."""
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            stack.extend((part, False) for part in reversed(parts(node)))


def outermost_atoms(expression: cp.Expression) -> list[cp.Expression]:
    """The nonlinear atoms that have only affine ones above them."""
    nodes = walk(
        [expression], lambda n: n.args if isinstance(n, AffAtom) and not n.is_affine() else []
    )
    return [node for node in nodes if not (isinstance(node, AffAtom) or node.is_affine())]


def variables_in(roots: Iterable[Node]) -> list[cp.Variable]:
    """The distinct variables, by identity: ids can collide after unpickling."""
    return list({id(v): v for root in roots for v in root.variables()}.values())


def parameters_in(roots: Iterable[Node]) -> list[cp.Parameter]:
    """The distinct parameters, with those in a variable's bounds."""
    leaves = (node for node in walk(roots) if not node.args)
    return list({id(p): p for leaf in leaves for p in leaf.parameters()}.values())


def rewrite(
    roots: Iterable[Node],
    rule: Callable[[Node, list[Node]], Node],
    copies: dict[int, Node],
    parts: Callable[[Node], list[Node]] = parts_of,
) -> list[Node]:
    """Copy the trees by `rule(node, the copies of its parts)`. `copies` keeps them, by `id`."""
    roots = list(roots)
    for node in walk(roots, lambda node: [] if id(node) in copies else parts(node)):
        if id(node) not in copies:
            copies[id(node)] = rule(node, [copies[id(part)] for part in parts(node)])
    return [copies[id(root)] for root in roots]


def substitute(roots: Iterable[Node], pairs: Iterable[tuple[Node, Node]]) -> list[Node]:
    """Copy the trees, with the first node of each pair replaced by the second."""
    return rewrite(roots, rebuilt, {id(old): new for old, new in pairs})


def rebuilt(node: Node, parts: list[Node]) -> Node:
    """The node on other parts, or itself if they are its own."""
    return node if all(map(is_, parts, parts_of(node))) else record_of(node).rebuilt(node, *parts)


def without_logic(rules: Iterable[Any]) -> list[Any]:
    """The constraints with a boolean variable for each &, | and ^, then the rows that tie it."""
    rules, stand_ins, ties = list(rules), list[tuple[Node, Node]](), list[Node]()
    for node in walk(filter(_is_constraint, rules), lambda node: node.args):
        if type(node) in CONNECTIVES and node.variables():
            value, rows = CANON_METHODS[type(node)](node, substitute(node.args, stand_ins))
            stand_ins.append((node, value))
            ties += rows
    if not ties:
        return rules
    return [substitute([r], stand_ins)[0] if _is_constraint(r) else r for r in rules] + ties


def _is_constraint(node: Any) -> bool:
    return isinstance(node, cp.Constraint)


def domain_of(roots: Iterable[Node]) -> list[cp.Constraint]:
    """The constraints that hold wherever the atoms in these trees are finite.

    One that is not convex, such as norm(x) >= 0 under a cube, is one that CVXPY never imposes.
    """
    atoms = [node for node in walk(roots) if isinstance(node, Atom) and not node.is_constant()]
    rules = (rule for atom in atoms for rule in record_of(atom).domain(atom))
    return [rule for rule in rules if rule.variables() and rule.is_dcp()]


def implied_constraints(variable: cp.Variable, stand_in: cp.Expression) -> list[cp.Constraint]:
    """The attributes of `variable`, written as constraints on `stand_in`."""
    attributes = variable.attributes
    rules = substitute(variable.domain, [(variable, stand_in)])
    if (is_boolean := _marked(variable, variable.boolean_idx)).any():
        part = stand_in if is_boolean.all() else stand_in[is_boolean]
        rules += [part >= 0, part <= 1]
    if (attributes["symmetric"] or attributes["PSD"] or attributes["NSD"]) and variable.ndim > 1:
        above = np.triu(np.ones(variable.shape, dtype=bool), 1).nonzero()
        if above[0].size:
            rules.append(stand_in[above] == stand_in[(*above[:-2], above[-1], above[-2])])
    zero = np.zeros(variable.shape, dtype=bool)
    if attributes["diag"]:
        zero = ~np.eye(variable.shape[0], dtype=bool)
    elif variable.sparse_idx is not None:
        zero = ~zero
        zero[variable.sparse_idx] = False
    return [*rules, stand_in[zero] == 0] if zero.any() else rules


def whole_entries(variable: cp.Variable) -> Any:
    """Which entries are boolean or integer, as a mask in the variable's shape."""
    return _marked(variable, variable.boolean_idx) | _marked(variable, variable.integer_idx)


def _marked(variable: cp.Variable, indices: Any) -> Any:
    mask = np.zeros(variable.shape or 1, dtype=bool)
    if len(indices):
        mask[tuple(indices)] = True
    return mask.reshape(variable.shape)


def value_of(parameter: cp.Parameter) -> Any:
    """A copy of the value: a Parameter holds the caller's own array."""
    value = parameter.value_sparse if parameter.sparse_idx is not None else parameter.value
    if value is None:
        raise DeclarationError(
            f"The parameter {parameter.name()} has no value. Set its .value first."
        )
    return value.toarray() if hasattr(value, "toarray") else np.array(value, dtype=float)


def freeze(roots: Iterable[Node], values: dict[int, Any] | None = None) -> list[Node]:
    """Copy the trees, with each Parameter replaced by its present value, or by `values[id(p)]`."""
    roots = list(roots)
    pairs = [
        (p, constant_like(p, value_of(p) if values is None else values[id(p)]))
        for p in parameters_in(roots)
    ]
    return substitute(roots, pairs) if pairs else roots


def constant_like(parameter: cp.Parameter, value: Any) -> cp.Expression:
    return with_symmetry(parameter, cp.Constant(value))


def with_symmetry(leaf: Node, stand_in: cp.Expression) -> cp.Expression:
    """`stand_in`, vouching for the matrix attributes of `leaf`, which some atoms require."""
    if leaf.ndim > 2:
        return stand_in  # CVXPY cannot vouch for a batch of matrices
    if leaf.attributes["PSD"]:
        return cp.psd_wrap(stand_in)
    if leaf.attributes["NSD"]:
        return nsd_wrap(stand_in)
    is_symmetric = leaf.attributes["symmetric"] or leaf.attributes["diag"]
    return (
        symmetric_wrap(stand_in)
        if is_symmetric and not isinstance(stand_in, cp.Constant)
        else stand_in
    )


def snapshot(root: Node) -> Node:
    """Like `freeze`, and with constants copied too, since a Constant can hold a reused buffer."""
    constants = [node for node in walk([root]) if isinstance(node, cp.Constant) and node.ndim]
    (copy,) = freeze(substitute([root], [(c, cp.Constant(c.value.copy())) for c in constants]))
    _settle_definiteness(copy)
    return copy


def signature(roots: Iterable[Node]) -> bytes:
    """The same for trees that say the same of the very same variables and Parameters."""
    digest, numbers = blake2b(), {}
    for number, node in enumerate(walk(roots)):
        numbers[id(node)] = number
        if isinstance(node, cp.Constant):
            own = [node.value]
        else:
            own = (node.get_data() or []) if node.args else [id(node)]
            own = own[:-1] if isinstance(node, cp.Constraint) else own  # the last is its id
        parts = [numbers[id(part)] for part in parts_of(node)]
        own = [item for item in own if id(item) not in numbers]
        try:
            digest.update(pickle.dumps((type(node).__name__, node.shape, parts, own)))
        except (pickle.PicklingError, TypeError, AttributeError):
            digest.update(pickle.dumps(id(node)))  # such a node is only like itself
    return digest.digest()


def renumber(roots: Iterable[Node]) -> None:
    """Give unpickled nodes new ids, or they would merge with this process's own."""
    roots = list(roots)
    for node in [*walk(roots), *parameters_in(roots)]:
        if isinstance(node, cp.Constraint):
            node.constr_id = get_id()
        elif hasattr(node, "id"):
            node.id = get_id()


def require_real_data(root: Node, what: str) -> None:
    """Refuse NaN and complex numbers. Infinity may be meant, as in x <= inf."""
    for node in walk([root]):
        if isinstance(node, cp.Parameter) and node.is_complex():
            raise DeclarationError(
                f"{what} has the complex parameter {node.name()}: {describe(root)}. "
                "Declare its real and imaginary parts as two real Parameters."
            )
        if type(node) is cp.Constant:
            entries = node.value.data if sp.issparse(node.value) else node.value
            if np.iscomplexobj(entries) or np.isnan(entries).any():
                found = "a complex number" if np.iscomplexobj(entries) else "NaN"
                raise DeclarationError(
                    f"{what} has {found} in its data: {describe(root)}. Give real numbers."
                )
    _settle_definiteness(root)


def _settle_definiteness(root: Node) -> None:
    """Tell CVXPY which matrices of quadratic forms are semidefinite.

    Its own test has an absolute tolerance, and uses ARPACK, which fails on ordinary covariances.
    """
    forms = [node.args[1] for node in walk([root]) if type(node) is cp.QuadForm]
    for node in walk(form for form in forms if not isinstance(form, Wrap)):
        is_open = type(node) is cp.Constant and node._psd_test is None
        if is_open and node.ndim == 2 and node.shape[0] == node.shape[1]:
            node._psd_test = is_semidefinite(node.value)
            node._nsd_test = is_semidefinite(-node.value)


def is_semidefinite(matrix: Any, margin: float = _EIGENVALUE_FLOOR) -> bool:
    """Whether a symmetric matrix, scaled to a unit diagonal, has its eigenvalues above `margin`."""
    diagonal = matrix.diagonal()
    is_zero = diagonal <= _ZERO_PIVOT * np.abs(diagonal).max(initial=0)
    if (abs(matrix) @ is_zero).sum() > _ZERO_ROW * np.abs(diagonal).sum():
        return False
    scale = sp.diags_array(np.where(is_zero, 0, 1 / np.sqrt(np.where(is_zero, 1, diagonal))))
    shifted = scale @ matrix @ scale - margin * sp.eye_array(diagonal.size)
    try:
        if sp.issparse(shifted):
            return bool((qdldl.Solver(sp.csc_matrix(shifted)).factors()[1] > 0).all())
        return bool(np.isfinite(np.linalg.cholesky(shifted)).all())
    except (RuntimeError, ValueError):  # a pivot that is not positive
        return False


def describe(node: Node, limit: int = 160) -> str:
    """The node as CVXPY prints it, on one short line."""
    text = " ".join(str(node).split())
    return text if len(text) <= limit else f"{text[: limit - 40]} ... {text[-35:]}"
