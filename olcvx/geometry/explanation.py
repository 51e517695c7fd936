"""Say which method solves a geometry's steps, and why."""

from olcvx.errors import DeclarationError
from olcvx.expressions.compiler import PARAMETRIC_LIMIT
from olcvx.geometry.dispatch import Dispatcher, Forced
from olcvx.geometry.frames import Frame
from olcvx.geometry.spellings import faster_spellings
from olcvx.geometry.tally import Tally
from olcvx.geometry.ties import ByVertices
from olcvx.sets.action_set import ActionSet
from olcvx.solvers.choice import METHODS
from olcvx.solvers.oracle import lazy
from olcvx.solvers.reading.model import Declaration


def explain(frame: Frame, dispatcher: Dispatcher, *, has_R: bool) -> str:
    tally = dispatcher.tally
    is_linear = not has_R and frame.given.penalty is None
    first = dispatcher.linear_method() if is_linear else next(dispatcher.methods(), None)
    answers = tally.solved(linear=is_linear)
    used = (name for name, _ in answers.most_common() if name not in tally.dropped)
    name = next(used, (first or dispatcher.conic).name)
    if first and answers.total() <= 2 and not tally.dropped:
        name = first.name  # a cold start says nothing yet
    lines = [f"Method: {name}."]
    for option, value in dispatcher.forced._asdict().items():
        lines += [f"Why: {option}={value!r} forces it."] * (value is not None)
    if why := first.why if first and first.name == name else tally.whys.get(name):
        lines += [] if lines[1:] else [f"Why: {why}."]
    elif not lines[1:]:
        reasons = f"{first.name} left most steps to it" if first else _obstacles(frame, dispatcher)
        lines.append(f"Why no faster method: {reasons}.")
    counts = ", ".join(f"{count} by {name}" for name, count in tally.solved().items())
    lines.append(f"Steps: {counts or 'none yet'}. Fallbacks: {tally.fallbacks}.")
    lines += [
        f"Dropped: {name} failed the certificate, as {how}." for name, how in tally.dropped.items()
    ]
    for name in tally.demoted():
        lines.append(f"Demoted: {name} keeps missing or converging slowly, so it is seldom tried.")
    lines += [f"Faster: {advice}." for advice in faster_spellings(frame.given)]
    return "\n".join([*lines, _about_parameters(frame.declaration)])


def of_hull(K: ActionSet) -> str:
    points = "its allowed points" if K.is_discrete else "an oracle's answers"
    return f"Method: {lazy.NAME}.\nWhy: steps range over the hull of {points}."


def require_forced_method(frame: Frame, dispatcher: Dispatcher, *, has_R: bool) -> None:
    """Refuse a forced method that the declaration does not suit."""
    name = dispatcher.forced.method
    if name == ByVertices.name and not has_R:
        dispatcher.linear_method()
    elif next(dispatcher.methods(), None) is None:
        why = _obstacles(frame, dispatcher)
        if name == ByVertices.name:
            why = "it takes linear costs alone, with None as R"
        elif name not in METHODS:
            names = [*METHODS, ByVertices.name, dispatcher.conic.name]
            why = f"it is neither one that an oracle of K brings here, nor one of {names}"
        raise DeclarationError(f"method={name!r} cannot apply: {why}. Leave method= out.")


def forced_by(solver: object, method: object) -> Forced:
    if not isinstance(solver, str | None):
        raise DeclarationError(f"solver must be the name of a CVXPY solver; got {solver!r}.")
    if not isinstance(method, str | None):
        raise DeclarationError(f"method must be a name that explain() prints; got {method!r}.")
    if method is None:
        return Forced(solver)
    if solver is not None:
        raise DeclarationError("solver= forces the conic method. Give solver or method, not both.")
    if method.startswith("conic (") and method.endswith(")"):
        return Forced(method.removeprefix("conic (").removesuffix(")"))
    return Forced(None, method)


def _obstacles(frame: Frame, dispatcher: Dispatcher) -> str:
    """What stands in the fast methods' way, in the user's expressions and not the rescaled ones."""
    if not frame.is_plain:
        as_given = Dispatcher(
            frame.model_as_given(dispatcher.model.values), dispatcher.forced, Tally({})
        )
        if next(as_given.methods(), None) is None:
            dispatcher = as_given
    return dispatcher.obstacle or "K and R are not of a form that it takes"


def _about_parameters(declaration: Declaration) -> str:
    if not declaration.parameters:
        return "Data: a new cost is patched in, with no recompiling."
    names = ", ".join(parameter.name() for parameter in declaration.parameters)
    compilers = [declaration.set_compiler, *(term.compiler for term in declaration.terms)]
    if not any(compiler.recompiles for compiler in compilers):
        return f"Data: a new cost or a new value of {names} is patched in, with no recompiling."
    return (
        f"Data: a new cost is patched in. Values of {names} are substituted, so a change "
        "recompiles: the declaration is not DPP, or parameter entries times variable entries "
        f"exceed {PARAMETRIC_LIMIT:,}."
    )
