"""A user's forecaster: a function, or a regressor of scikit-learn's kind or of river's."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.errors import DeclarationError, warn
from olcvx.learners.contextual.features import Features

# A round's features, and its targets with NaN for those that were not seen.
Example = tuple[Array, Array]

# A batch regressor is first fitted to this many rounds, and again whenever they grow by half.
_FIRST_FIT = 8
# An online regressor is rebuilt from the later half of its rounds once it has this many.
_MOST_ONLINE = 4_000


class Forecaster:
    """A forecast as a function of the past examples, which the learner's state holds.

    The fitted copies here are only a cache. So a state needs no pickled model, and can be rewound.
    """

    def __init__(self, model: Any) -> None:
        self._is_online = hasattr(model, "learn_one") and hasattr(model, "predict_one")
        self.learns = self._is_online or (hasattr(model, "fit") and hasattr(model, "predict"))
        if isinstance(model, type) or not (self.learns or callable(model)):
            raise DeclarationError(
                "forecaster must be a scikit-learn or river regressor, such as Ridge(), or a "
                f"function from features to a forecast; got {model!r:.60}."
            )
        self.model = deepcopy(model)
        self._cache: tuple[Sequence[Example], list[Any]] = ((), [])

    def kept(self, examples: tuple[Example, ...]) -> tuple[Example, ...]:
        """The examples that later forecasts need."""
        if self._is_online and len(examples) >= _MOST_ONLINE:
            return examples[_MOST_ONLINE // 2 :]
        return examples if self.learns else ()

    def forecast(self, examples: Sequence[Example], features: Features) -> Array | None:
        """The regressor's forecast, with NaN for an entry that it cannot know yet, or None."""
        count = len(examples)
        if count < _FIRST_FIT:
            return None
        if not self._is_online:
            count = _FIRST_FIT
            while count + count // 2 <= len(examples):
                count += count // 2
        try:
            models = self._fitted(examples[:count], features.names)
            rows = self._input(*features)
            if self._is_online:
                forecast = [model.predict_one(row) for model in models for row in rows]
            else:
                unknown = np.full(len(rows), np.nan)
                forecast = [unknown if each is None else each.predict(rows) for each in models]
            return np.array(forecast, dtype=float).reshape(examples[0][1].shape)
        except Exception as error:  # many need more rounds than there are so far
            warn(f"The forecaster raised {error!r:.200}, so ridge regression stands in for it.")
            return None

    def call(self, features: Features) -> Any:
        """The function's forecast. It gets a vector or a matrix, labelled if they were named."""
        table = self._input(features.values.copy(), features.names)
        return self.model(getattr(table, "iloc", table)[0] if len(table) == 1 else table)

    def _input(self, values: Array, names: Sequence[str] | None) -> Any:
        import pandas as pd

        if self._is_online:
            return [dict(zip(names or range(len(z)), z, strict=True)) for z in values.tolist()]
        return values if names is None else pd.DataFrame(values, columns=list(names))

    def _fitted(self, examples: Sequence[Example], names: Sequence[str] | None) -> list[Any]:
        """One model for each entry of x, or one for all if each has its own row of features."""
        (seen, models), self._cache = self._cache, ((), [])
        goes_on = 0 < len(seen) <= len(examples) and seen[-1] is examples[len(seen) - 1]
        if not (goes_on and (self._is_online or len(seen) == len(examples))):
            z, y = examples[0]
            seen, models = (), [deepcopy(self.model) for _ in range(y.size // len(z))]
        if new := examples[len(seen) :]:
            rows, targets = (np.concatenate(part) for part in zip(*new, strict=True))
            for entry, y in enumerate(targets.reshape(len(rows), -1).T):
                model = models[entry]
                table, y = self._input(rows[~np.isnan(y)], names), y[~np.isnan(y)]
                if self._is_online:
                    for row, target in zip(table, y.tolist(), strict=True):
                        model.learn_one(row, target)
                elif y.size < _FIRST_FIT:  # the entry is new, or has mostly been asleep
                    models[entry] = None
                else:
                    model.fit(table, y)
        self._cache = examples, models
        return models

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": ((), [])}
