"""What `olcvx route` adds when it has no files: the same days again, with a crowd on the road."""

from collections.abc import Iterator

import numpy as np

from olcvx._util.arrays import Array
from olcvx.cli.terminal import print_table
from olcvx.routing.learning.commute import Commute, Summary
from olcvx.routing.traffic.simulation import simulate_traffic

SLOWDOWN = 1.5


def crowded_days(commute: Commute) -> Iterator[Array]:
    """The commute's simulated days, each slower on the route that was best on those before it."""
    totals = np.zeros(commute.weights.size)
    for costs in simulate_traffic(
        commute.network, len(commute.entries), seed=commute.settings.seed
    ):
        crowd = commute.shortest(totals if totals.any() else commute.weights)
        assert crowd is not None
        costs[crowd.indices] *= SLOWDOWN
        totals += costs
        yield costs


def show(steady: Commute) -> None:
    crowded = Commute(steady.network, steady.settings)
    for day, costs in enumerate(crowded_days(steady), start=1):
        crowded.learn(day, None, costs)
    print("\nThat traffic ignores your choices. Now suppose that each day a crowd takes")
    print(f"the route that has been best so far, and makes it {SLOWDOWN - 1:.0%} slower.\n")
    print_table(
        ["Regret in minutes", "Steady traffic", "With a crowd"],
        zip(
            ["Follow the leader (FTL)", "Learner, expected", "Its proved bound"],
            _regrets(steady.summary()),
            _regrets(crowded.summary()),
            strict=True,
        ),
    )
    print("\nWhat the guarantee buys: FTL can lose every day, but no traffic traps the learner.")


def _regrets(summary: Summary) -> list[str]:
    assert summary.leader is not None and summary.best_fixed is not None
    figures = summary.leader - summary.best_fixed, summary.regret, summary.bound
    return [f"{figure:z,.0f}" for figure in figures]
