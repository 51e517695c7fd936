"""A geometry as it stood at one moment, whatever its Parameters become."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, InputError
from olcvx.expressions import trees
from olcvx.geometry.geometry import Geometry, last_values_of
from olcvx.sets.action_set import ActionSet


class GeometrySnapshot:
    """Keeps the Parameters' present values, and builds a geometry on them only if they change."""

    def __init__(self, geometry: Geometry) -> None:
        self._live = geometry
        self._parameters = geometry.parameters
        self._values: list[Array] = last_values_of(geometry)
        with suppress(DeclarationError):  # a Parameter that has lost its value keeps its last one
            self._values = self._present_values()

    def geometry(self) -> Geometry:
        with suppress(DeclarationError):
            if all(map(np.array_equal, self._present_values(), self._values)):
                return self._live
        return self._frozen

    def _present_values(self) -> list[Array]:
        return [trees.value_of(parameter) for parameter in self._parameters]

    @cached_property
    def _frozen(self) -> Geometry:
        live = self._live
        constants = map(trees.constant_like, self._parameters, self._values)
        pairs = list(zip(self._parameters, constants, strict=True))
        K = ActionSet(live.K.x, trees.substitute(live.K.constraints, pairs))
        K.outer_oracle, K.entry_names = live.K.outer_oracle, live.K.entry_names
        if K.hull or not live.K.parameters:  # else it would read the Parameters as they are now
            K.oracle = live.K.oracle
        if K.parameters:
            raise InputError(
                f"The parameter {K.parameters[0].name()} bounds a variable, and has changed "
                "since the run. Set it back, or write that bound as a constraint."
            )
        R, penalty = (
            None if term is None else trees.substitute([term], pairs)[0]
            for term in (live.R, live.penalty)
        )
        return Geometry(K, R, live.solver, penalty=penalty)
