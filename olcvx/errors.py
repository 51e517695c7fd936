"""The errors that olcvx raises on purpose."""

import inspect
import warnings


class OlcvxError(Exception):
    """Base of every error that olcvx raises on purpose.

    >>> import olcvx as ol
    >>> try:
    ...     ol.simplex(0)
    ... except ol.OlcvxError as error:
    ...     print(type(error).__name__)
    DeclarationError
    """

    def in_round(self, number: int) -> "OlcvxError":
        """This error, with the round at the head of its message unless it names one already."""
        if not str(self).startswith("Round "):
            self.args = (f"Round {number}: {self}",)
        return self


class DeclarationError(OlcvxError, ValueError):
    """A set, regularizer or option that cannot work.

    >>> import olcvx as ol
    >>> ol.box(1, 0)
    Traceback (most recent call last):
    olcvx.errors.DeclarationError: ...
    """


class InputError(OlcvxError, ValueError):
    """A loss, point or file that cannot be used.

    >>> import olcvx as ol
    >>> ol.FTL(ol.simplex(3)).update([1, 2])
    Traceback (most recent call last):
    olcvx.errors.InputError: ...
    """


class SolveError(OlcvxError, RuntimeError):
    """A step that has no answer, or none that a solver could certify.

    >>> import olcvx as ol
    >>> try:
    ...     ol.box(0, float("inf")).argmin(-1)
    ... except ol.SolveError as error:
    ...     print(type(error).__name__)
    UnboundedError
    """


class EmptySetError(SolveError):
    """No point satisfies the constraints within the regularizer's domain.

    >>> import olcvx as ol
    >>> ol.RFTL(ol.box(-2, -1), ol.entropy)
    Traceback (most recent call last):
    olcvx.errors.EmptySetError: ...
    """


class UnboundedError(SolveError):
    """The step's objective falls without limit over the set.

    >>> import olcvx as ol
    >>> ol.box(0, float("inf")).argmin(-1)
    Traceback (most recent call last):
    olcvx.errors.UnboundedError: ...
    """


class OlcvxWarning(UserWarning):
    """Input that was used, but not all of it as written.

    >>> import olcvx as ol
    >>> learner = ol.RFTL(ol.box(-1, 1), ol.euclidean)
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     for cost in [1] * 10 + [1e6]:  # the last is clipped
    ...         learner.update(cost)
    >>> caught[0].category.__name__
    'OlcvxWarning'
    """


def warn(message: str) -> None:
    """Give an `OlcvxWarning` that names the user's line, however deep in olcvx it arose."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("olcvx."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, OlcvxWarning, stacklevel=level)
