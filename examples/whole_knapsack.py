"""Pack whole items before their values are known, from their features, beside ridge, then solve.

    python examples/whole_knapsack.py [DAYS] [FOLDER]

DAYS is by default 40 of the 789. FOLDER holds icon_knapsack.npz, and is by default
$OLCVX_DATA/features. An item is a half-hour, and its value an Irish electricity price, from Mandi
et al. (JAIR, 2024; github.com/PredOpt/predopt-benchmarks, MIT).
"""

import os
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np

import olcvx as ol

days = int(sys.argv[1]) if len(sys.argv) > 1 else 40
usual = Path(os.environ.get("OLCVX_DATA", "data"), "features")
path = (Path(sys.argv[2]) if len(sys.argv) > 2 else usual) / "icon_knapsack.npz"
if not path.is_file():
    print(f"Skipped: there is no {path}.")
    print("Give its folder, or set OLCVX_DATA, as docs/data.md says.")
    sys.exit()

data = np.load(path)
features, values = data["features"][:days].astype(float), data["values"][:days].astype(float)

take = cp.Variable(48, boolean=True)
K = ol.ActionSet(take, [data["weights"] @ take <= 120])

run = ol.play(ol.Contextual(K, ol.euclidean), -values, features=features)
assert all(K.contains(action) for action in run.actions)


def ridge_forecast(day):
    """Each item's mean value so far, plus slopes on the standardized features that all share."""
    centre, mean = features[:day].mean(axis=0), values[:day].mean(axis=0)
    rows = (features[:day] - centre).reshape(48 * day, -1)
    penalty = np.diag(rows.shape[1] * rows.var(axis=0))
    slopes = np.linalg.lstsq(rows.T @ rows + penalty, rows.T @ (values[:day] - mean).ravel())[0]
    return mean + (features[day] - centre) @ slopes


# Neither knows anything on the first day, so it is left out.
rules = {
    "Contextual": run.actions[1:],
    "Ridge, then solve": [K.argmin(-ridge_forecast(day)) for day in range(1, run.rounds)],
    "The best fixed choice": run.best_action,
}
most = sum(today @ K.argmin(-today) for today in values[1:])
print(f"Value lost beside each day's best choice, on days 2 to {run.rounds}. Data: Mandi et al.")
for name, actions in rules.items():
    print(f"  {name:<22} {1 - np.sum(values[1:] * actions) / most:.2%}")
print(f"Regret to that choice is {run.regret:,.0f}, and its bound {run.bound:,.0f}.")
