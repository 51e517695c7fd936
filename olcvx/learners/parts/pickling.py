"""A user's function inside a `Run`, which has to pickle even where the function does not."""

import copy
import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from olcvx.errors import DeclarationError
from olcvx.learners.parts.rates import Given
from olcvx.storage.stateful import family


class DroppableFunction:
    """Calls a function of the round. Pickling leaves behind one that cannot be pickled."""

    def __init__(self, function: Callable[[int], Any] | None, name: str) -> None:
        self.function: Any = (
            function.function if isinstance(function, DroppableFunction) else function
        )
        self.name = name

    def __call__(self, t: int) -> Any:
        if self.function is None:
            raise DeclarationError(
                f"{self.name} was a lambda or a local function, and was left out when this run "
                "was pickled. To play on, define it at the top of a module, or use save and load."
            )
        return self.function(t)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(self.function)
        except (pickle.PicklingError, AttributeError, TypeError):
            return DroppableFunction, (None, self.name)
        return DroppableFunction, (self.function, self.name)


def portable_copy(learner: Any) -> Any:
    """A copy of a learner that pickles, whatever functions its rate and its hints are."""
    twin = copy.copy(learner)
    for protocol in (each.protocol for each in family(twin)):
        if (start := protocol.book.start) is not None:
            protocol.book = protocol.book.replace(start=portable_copy(start))
        if (driver := protocol.driver) is None:
            continue
        if callable(driver.hints):
            driver = replace(driver, hints=DroppableFunction(driver.hints, "hints"))
        if callable(eta := driver.options.get("eta")):
            eta = DroppableFunction(eta, "eta")
            driver = replace(driver, options=driver.options | {"eta": eta})
            protocol.own = protocol.own.replace(rate=Given(eta))
        protocol.driver = driver
    return twin
