"""Play several learners on several streams with several seeds, in parallel if asked."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any

from olcvx._util.checks import whole_number
from olcvx._util.progress import tracked
from olcvx.errors import DeclarationError
from olcvx.learners.parts.base import Learner
from olcvx.running.streams import accepts
from olcvx.running.trials import Outcome, Packed, run_trial

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ["rounds", "loss", "best_loss", "regret", "bound"]


class Comparison:
    """The result of `compare`. It prints as its `summary`.

    >>> import olcvx as ol
    >>> result = ol.compare([ol.FTL(ol.box(-1, 1))], {"trap": [0.5, -1, 1]})
    >>> result.table["regret"].round(6).tolist()
    [2.5]
    """

    def __init__(self, outcomes: dict[tuple[Hashable, Hashable, int], Outcome]) -> None:
        self._outcomes = outcomes

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each learner, stream and seed, with rounds, loss, best_loss, regret and bound.

        The bound is NaN where none is proved.
        """
        import pandas as pd

        rows = [(*key, *outcome[: len(_FIGURES)]) for key, outcome in self._outcomes.items()]
        return pd.DataFrame(rows, columns=["learner", "stream", "seed", *_FIGURES])

    @property
    def summary(self) -> "pd.DataFrame":
        """For each stream and learner: the mean loss, regret and bound, and the regret's spread."""
        groups = self.table.groupby(["stream", "learner"], sort=False, dropna=False)
        return groups.agg(
            seeds=("seed", "size"),
            loss=("loss", "mean"),
            regret=("regret", "mean"),
            regret_std=("regret", "std"),
            regret_min=("regret", "min"),
            regret_max=("regret", "max"),
            bound=("bound", lambda bounds: bounds.mean(skipna=False)),
        )

    def plot(self, *, stream: Hashable | None = None, ax: Any = None) -> Any:
        """Draw each learner's mean regret, in a band from the least to the most over the seeds.

        There is a panel for each stream, or only for `stream`. `ax` is Matplotlib axes for each
        panel. Returns the axes, or an array of them if there are several.
        """
        from olcvx.plots.spread import plot_spread

        return plot_spread(self._outcomes, stream, ax)

    def __repr__(self) -> str:
        return self.summary.to_string(float_format="{:.4g}".format)

    def _repr_html_(self) -> str:
        classes = ["tex2jax_ignore", "mathjax_ignore"]
        return self.summary.to_html(float_format="{:.4g}".format, classes=classes, border=0)


def compare(
    learners: Any,
    streams: Any,
    seeds: int | Iterable[int] = 1,
    *,
    rounds: int | None = None,
    delay: Any = None,
    awake: Any = None,
    spends: Any = None,
    features: Any = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Play every learner on every stream with every seed. What you pass in is left as it was.

    Args:
        learners: A dict from names to learners, or to functions `seed -> learner`; or a list.
        streams: A dict from names to what `play` takes as losses, or to functions
            `seed -> losses`. A single stream needs no dict.
        seeds: The seeds, or how many to count from 0. They reach only those functions.
        rounds: Stops each game early. An adversary needs it.
        delay: As for `play`, in every game.
        awake: As for `play`, for each `Sleeping` learner. To the others, all are awake.
        spends: As for `play`, for each `Budgeted` learner. The others have no budget.
        features: As for `play`, for each learner that takes them. The others go without.
        n_jobs: How many processes to use, as in joblib: -1 is one for each core. Left out, it
            follows `joblib.parallel_config`, which can also choose a Dask cluster.
        progress: Whether to show a bar, as for `play`.

    Returns:
        A `Comparison`.

    Raises:
        DeclarationError: There is no learner, stream or seed, or one of them cannot be used.

    >>> import olcvx as ol
    >>> K = ol.box(-1, 1)
    >>> learners = {"FTL": ol.FTL(K), "RFTL": ol.RFTL(K, ol.euclidean, eta=0.1)}
    >>> result = ol.compare(learners, {"trap": ol.adversaries.ftl_trap()}, rounds=100)
    >>> result.table[["learner", "regret"]].round(2)
      learner  regret
    0     FTL   99.50
    1    RFTL    5.45
    """
    import joblib

    named_learners, named_streams = _named_learners(learners), _named_streams(streams)
    numbers = _seeds(seeds)
    rounds = None if rounds is None else whole_number(rounds, "rounds")
    if not (n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs != 0)):
        raise DeclarationError(f"n_jobs must be a whole number other than 0; got {n_jobs!r}.")
    pairs = [(name, stream) for stream, name in product(named_streams, named_learners)]
    options = {"delay": delay, "awake": awake, "spends": spends, "features": features}
    packs = [Packed(named_learners[a], named_streams[b], (a, b), options) for a, b in pairs]
    jobs = [joblib.delayed(run_trial)(pack, seed, rounds) for pack, seed in product(packs, numbers)]
    backend, _ = joblib.parallel.get_active_backend()
    return_as = "generator" if backend.supports_return_generator else "list"
    results = joblib.Parallel(n_jobs, return_as=return_as)(jobs)
    with tracked(results, len(jobs), "games", progress) as outcomes:
        keys = [(*pair, seed) for pair, seed in product(pairs, numbers)]
        return Comparison(dict(zip(keys, outcomes, strict=True)))


def _named_learners(learners: Any) -> dict[Hashable, Any]:
    if not isinstance(learners, Mapping):
        listed = list(learners) if isinstance(learners, Iterable) else [learners]
        kinds = [type(each).__name__ if isinstance(each, Learner) else "learner" for each in listed]
        repeats = Counter(kinds)
        learners = {
            f"{kind} {kinds[: i + 1].count(kind)}" if repeats[kind] > 1 else kind: learner
            for i, (kind, learner) in enumerate(zip(kinds, listed, strict=True))
        }
    if not learners:
        raise DeclarationError("There are no learners to compare. Give at least one.")
    for name, learner in learners.items():
        is_maker = callable(learner) and not isinstance(learner, type)
        if not (isinstance(learner, Learner) or (is_maker and _takes_at_most_a_seed(learner))):
            raise DeclarationError(
                f"The learner {name!r} must be a learner, or a function that makes one from a "
                f"seed, such as lambda seed: ol.RFTL(K, R); got {learner!r:.60}."
            )
    return dict(learners)


def _takes_at_most_a_seed(function: Any) -> bool:
    return accepts(function, 1) or accepts(function, 0)


def _named_streams(streams: Any) -> dict[Hashable, Any]:
    named = dict(streams) if isinstance(streams, Mapping) else {"losses": streams}
    if not named:
        raise DeclarationError("There are no streams to play. Give at least one.")
    for name, stream in named.items():
        if isinstance(stream, Iterator):
            raise DeclarationError(
                f"The stream {name!r} is an iterator, which can be played only once. "
                "Give a list, or a function that makes the iterator from a seed."
            )
    return named


def _seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole_number(seeds, "seeds")))
    numbers = [whole_number(seed, "A seed", least=0) for seed in seeds]
    if not numbers or len(set(numbers)) < len(numbers):
        raise DeclarationError(f"seeds must hold at least one seed, and none twice; got {numbers}.")
    return numbers
