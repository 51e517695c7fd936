"""Walk and rebuild CVXPY expression trees without touching the user's objects.

`node.args`, `node.copy` and the id counter are not CVXPY's documented API.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.lin_ops.lin_utils import get_id

from olcvx.errors import DeclarationError

Node = Any  # an expression or a constraint


def walk(roots: Iterable[Node]) -> Iterator[Node]:
    """Yield every distinct node, each after its arguments."""
    seen: set[int] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            yield node
        elif id(node) not in seen:
            seen.add(id(node))
            stack.append((node, True))
            stack.extend((argument, False) for argument in reversed(node.args))


def variables_in(roots: Iterable[Node]) -> list[cp.Variable]:
    """The distinct variables, by identity: ids can collide after unpickling."""
    return list({id(v): v for root in roots for v in root.variables()}.values())


def parameters_in(roots: Iterable[Node]) -> list[cp.Parameter]:
    return list({id(p): p for root in roots for p in root.parameters()}.values())


def substitute(roots: Iterable[Node], pairs: Iterable[tuple[Node, Node]]) -> list[Node]:
    """Copy the trees, with the first node of each pair replaced by the second."""
    roots = list(roots)
    copies = {id(old): new for old, new in pairs}
    for node in walk(roots):
        if id(node) in copies:
            continue
        arguments = [copies[id(argument)] for argument in node.args]
        if isinstance(node, cp.Power) and id(node.p) in copies:
            copies[id(node)] = cp.power(arguments[0], copies[id(node.p)].value.item())
        elif all(new is old for new, old in zip(arguments, node.args, strict=True)):
            copies[id(node)] = node
        else:
            copies[id(node)] = node.copy(arguments)
    return [copies[id(root)] for root in roots]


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
    constant = cp.Constant(value)
    return cp.psd_wrap(constant) if parameter.attributes["PSD"] else constant


def snapshot(root: Node) -> Node:
    """Like `freeze`, and with constants copied too, since a Constant can hold a reused buffer."""
    constants = [node for node in walk([root]) if isinstance(node, cp.Constant) and node.ndim]
    pairs = [(constant, cp.Constant(constant.value.copy())) for constant in constants]
    pairs += [(p, constant_like(p, value_of(p))) for p in parameters_in([root])]
    return substitute([root], pairs)[0]


def renumber(roots: Iterable[Node]) -> None:
    """Give unpickled nodes new ids, or they would merge with this process's own."""
    roots = list(roots)
    for node in [*walk(roots), *parameters_in(roots)]:
        if isinstance(node, cp.Constraint):
            node.constr_id = get_id()
        elif hasattr(node, "id"):
            node.id = get_id()


def describe(node: Node, limit: int = 160) -> str:
    """The node as CVXPY prints it, on one short line."""
    text = " ".join(str(node).split())
    return text if len(text) <= limit else f"{text[: limit - 40]} ... {text[-35:]}"
