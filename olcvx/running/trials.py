"""One game of a comparison, packed so that it plays the same in any process."""

import inspect
import io
import pickle
from collections.abc import Hashable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from olcvx._util.arrays import Array, Indices
from olcvx.errors import DeclarationError, OlcvxError, UnboundedError
from olcvx.expressions import trees
from olcvx.learners.budgeted import Budgeted
from olcvx.learners.parts.base import Learner
from olcvx.running.play import play
from olcvx.running.streams import accepts
from olcvx.storage.stateful import family


class Outcome(NamedTuple):
    """What is left of a trial's run."""

    rounds: int
    loss: float
    best_loss: float
    regret: float
    bound: float
    curve_rounds: Indices
    regret_curve: Array


class Packed:
    """A learner and a stream, or the functions that make them, frozen as they were given.

    They are packed together because a stream may refer to the learner's variables or set its
    Parameters. Each trial unpacks a copy of its own, so that not even a function's closure carries
    anything from one trial to the next, whichever process plays them.
    """

    def __init__(
        self, learner: Any, stream: Any, names: tuple[Hashable, Hashable], options: dict[str, Any]
    ) -> None:
        import cloudpickle

        self.names = names
        is_numbers = sp.issparse(stream) or (type(stream) is np.ndarray and stream.dtype != object)
        # Playing never changes an array, so one serves every trial.
        self._numbers = stream if is_numbers else None
        try:
            self._bytes = cloudpickle.dumps((learner, None if is_numbers else stream, options))
        except (TypeError, pickle.PicklingError) as error:
            raise DeclarationError(
                f"The learner {names[0]!r} or the stream {names[1]!r} cannot be copied: {error}. "
                "Give a function of the seed that makes it."
            ) from error

    def unpacked(self) -> tuple[Any, Any, dict[str, Any]]:
        reader = pickle.Unpickler(io.BytesIO(self._bytes))
        learner, stream, options = reader.load()
        # A closure may hold variables outside any set, whose ids this process has given to others.
        loaded = reader.memo.copy().values()
        trees.renumber(node for node in loaded if isinstance(node, cp.Expression | cp.Constraint))
        return learner, stream if self._numbers is None else self._numbers, options


def run_trial(packed: Packed, seed: int, rounds: int | None) -> Outcome:
    try:
        return _outcome(*packed.unpacked(), seed, rounds)
    except Exception as error:
        where = "Learner {!r} on stream {!r} with seed {}".format(*packed.names, seed)
        # The run stays behind, since it may not survive the journey back from a worker.
        if vars(error).pop("run", None) is not None:
            error.__notes__.pop()
        if isinstance(error, OlcvxError):
            error.args = (f"{where}: {error}",)
        else:
            error.add_note(f"{where}.")
        raise


def _outcome(
    learner: Any, stream: Any, options: dict[str, Any], seed: int, rounds: int | None
) -> Outcome:
    if not isinstance(learner, Learner):
        learner = _made(learner, seed)
    if callable(stream) and (accepts(stream, 1) or accepts(stream, 0)):
        stream = _made(stream, seed)
    if isinstance(learner, Learner):
        takes = {name: learner.protocol.takes(name) for name in ("awake", "features")}
        takes["spends"] = any(isinstance(member, Budgeted) for member in family(learner))
        options = {name: given for name, given in options.items() if takes.get(name, True)}
    run = play(learner, stream, rounds, keep=False, progress=False, **options)
    try:
        bound = np.nan if run.bound is None else run.bound
        figures, curve = (run.best_loss, run.regret, bound), run.regret_curve
    except UnboundedError:
        figures, curve = (-np.inf, np.inf, np.nan), np.full(run.curve_rounds.size, np.nan)
    return Outcome(run.rounds, run.total_loss, *figures, run.curve_rounds, curve)


def _made(maker: Any, seed: int) -> Any:
    """Call with the seed, unless the only parameters have defaults and other names."""
    if not accepts(maker, 0):
        return maker(seed)
    # The seed must not land in the i of `lambda i=i: ...`.
    return maker(seed=seed) if "seed" in inspect.signature(maker).parameters else maker()
