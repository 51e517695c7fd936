"""Walk and rebuild CVXPY expression trees without touching the user's objects.

`node.args`, `node.copy`, `_domain`, `_psd_test` and the id counter are not CVXPY's documented API.
"""

import pickle
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from math import log2
from operator import is_
from typing import Any

import cvxpy as cp
import numpy as np
import qdldl
import scipy.sparse as sp
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.wraps import Wrap, nonneg_wrap, nsd_wrap, symmetric_wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.power import PowerApprox
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.lin_ops.lin_utils import get_id
from cvxpy.transforms.partial_optimize import PartialProblem

from olcvx.errors import DeclarationError

Node = Any  # an expression or a constraint

# Expressions that these atoms hold outside their `args`.
_HELD = {
    cp.Power: ["p"],
    PowerApprox: ["p"],
    cp.huber: ["M"],
    cp.perspective: ["f", "f_recession"],
}
_UNSUPPORTED = {
    cp.transforms.indicator: "An indicator cannot be used. Put its constraints in K.",
    PartialProblem: (
        "partial_optimize cannot be used. Put its constraints in K, with auxiliary variables."
    ),
}


def parts_of(node: Node) -> list[Node]:
    """The node's arguments, and then any other expression that it holds."""
    kind = type(node)
    if kind in _UNSUPPORTED:
        raise DeclarationError(_UNSUPPORTED[kind])
    if kind not in _HELD:
        return node.args
    held = (getattr(node, name) for name in _HELD[kind])
    return [*node.args, *(part for part in held if part is not None)]


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield every distinct node, each after its parts."""
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            stack.extend((part, False) for part in reversed(parts_of(node)))


def outermost_atoms(expression: cp.Expression) -> list[cp.Expression]:
    """The nonlinear atoms that have only affine ones above them."""
    found, seen, stack = [], set(), [expression]
    while stack:
        node = stack.pop()
        if id(node) in seen or node.is_affine():
            continue
        seen.add(id(node))
        if isinstance(node, AffAtom):
            stack.extend(reversed(node.args))
        else:
            found.append(node)
    return found


def variables_in(roots: Iterable[Node]) -> list[cp.Variable]:
    """The distinct variables, by identity: ids can collide after unpickling."""
    return list({id(v): v for root in roots for v in root.variables()}.values())


def parameters_in(roots: Iterable[Node]) -> list[cp.Parameter]:
    """The distinct parameters, with those in a variable's bounds."""
    leaves = (node for node in walk(roots) if not node.args)
    return list({id(p): p for leaf in leaves for p in leaf.parameters()}.values())


def substitute(roots: Iterable[Node], pairs: Iterable[tuple[Node, Node]]) -> list[Node]:
    """Copy the trees, with the first node of each pair replaced by the second."""
    roots = list(roots)
    copies = {id(old): new for old, new in pairs}
    for node in walk(roots):
        if id(node) in copies:
            continue
        copies[id(node)] = rebuilt(node, [copies[id(part)] for part in parts_of(node)])
    return [copies[id(root)] for root in roots]


def rebuilt(node: Node, parts: list[Node]) -> Node:
    """The node on other parts: `node.copy(parts)`, and the atoms for which that loses something."""
    if all(map(is_, parts, parts_of(node))):
        return node
    kind = type(node)
    if kind in (cp.Power, PowerApprox):
        base, p = parts
        if p.parameters():
            return kind(base, p, node.max_denom)
        return node.copy([base]) if p is node.p else kind(base, p.value.item(), node.max_denom)
    if kind is cp.huber:
        return cp.huber(*parts)
    if kind in (cp.norm1, cp.norm_inf):
        return kind(*parts, axis=node.axis, keepdims=node.keepdims)
    if kind is SuppFuncAtom:
        return kind(*parts, node._parent)
    if kind is cp.perspective:
        f, *recession = parts[len(node.args) :]
        # The constructor wants a variable declared nonneg, though any such expression compiles.
        twin = cp.perspective(
            f, node.args[0] if node.args[0] is parts[0] else cp.Variable(nonneg=True), *recession
        )
        twin.args[0] = parts[0] if parts[0].is_nonneg() else nonneg_wrap(parts[0])
        return twin
    return node.copy(parts)


def is_even_power(atom: cp.Power, p: float) -> bool:
    """Whether x**p, as CVXPY compiles it, allows a negative x. Its `domain` says no for 2.0."""
    if type(atom) is PowerApprox:
        return p >= 2 and log2(p).is_integer()
    return p >= 2 and p % 2 == 0


def domain_of(roots: Iterable[Node]) -> list[cp.Constraint]:
    """The constraints that hold wherever the atoms in these trees are finite.

    One that is not convex, such as norm(x) >= 0 under a cube, is one that CVXPY never imposes.
    """
    atoms = [node for node in walk(roots) if isinstance(node, Atom) and not node.is_constant()]
    rules = (rule for atom in atoms for rule in _own_domain(atom))
    return [rule for rule in rules if rule.variables() and rule.is_dcp()]


def _own_domain(atom: Atom) -> list[cp.Constraint]:
    if isinstance(atom, cp.Power):
        p = float(atom.p.value)
        return [] if p in (0, 1) or is_even_power(atom, p) else [atom.args[0] >= 0]
    return [] if isinstance(atom, cp.perspective | SuppFuncAtom) else atom._domain()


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


def freeze(roots: Iterable[Node]) -> list[Node]:
    """Copy the trees, with each Parameter replaced by its present value."""
    roots = list(roots)
    pairs = [(p, constant_like(p, value_of(p))) for p in parameters_in(roots)]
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
    pairs = [(constant, cp.Constant(constant.value.copy())) for constant in constants]
    pairs += [(p, constant_like(p, value_of(p))) for p in parameters_in([root])]
    (copy,) = substitute([root], pairs)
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
    forms = [node.args[1] for node in walk([root]) if isinstance(node, QuadForm)]
    for node in walk(form for form in forms if not isinstance(form, Wrap)):
        is_open = type(node) is cp.Constant and node._psd_test is None
        if is_open and node.ndim == 2 and node.shape[0] == node.shape[1]:
            node._psd_test = is_semidefinite(node.value)
            node._nsd_test = is_semidefinite(-node.value)


def is_semidefinite(matrix: Any, margin: float = -1e-9) -> bool:
    """Whether a symmetric matrix, scaled to a unit diagonal, has its eigenvalues above `margin`."""
    diagonal = matrix.diagonal()
    is_zero = diagonal <= 1e-40 * np.abs(diagonal).max(initial=0)
    if (abs(matrix) @ is_zero).sum() > 1e-14 * np.abs(diagonal).sum():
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
