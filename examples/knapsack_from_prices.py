"""Choose each day's half-hours for a job, from forecasts of wind, load and price, with no tuning.

    python examples/knapsack_from_prices.py [FOLDER]

FOLDER holds icon_knapsack.npz, and is by default $OLCVX_DATA/features. The data are Irish
electricity prices, from Mandi et al. (JAIR, 2024; github.com/PredOpt/predopt-benchmarks, MIT).
"""

import os
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np

import olcvx as ol

usual = Path(os.environ.get("OLCVX_DATA", "data"), "features")
path = (Path(sys.argv[1]) if len(sys.argv) > 1 else usual) / "icon_knapsack.npz"
if not path.is_file():
    print(f"Skipped: there is no {path}.")
    print("Give its folder, or set OLCVX_DATA, as docs/data.md says.")
    sys.exit()

data = np.load(path)
features, values = data["features"], data["values"]  # a row of features for each day and item

x = cp.Variable(48, bounds=[0, 1])  # the share of each half-hour that is used
K = ol.ActionSet(x, [data["weights"] @ x <= 120])

learner = ol.Contextual(K, ol.euclidean)
run = ol.play(learner, -values, features=features)
plain = ol.play(ol.RFTL(K, ol.euclidean), -values)

most = sum(day @ K.argmin(-day) for day in values)
print(f"Value lost beside each day's best choice, over {run.rounds} days. Data: Mandi et al.")
print(f"  With features          {1 + run.total_loss / most:.2%}")
print(f"  Without                {1 + plain.total_loss / most:.2%}")
print(f"  The best fixed choice  {1 + run.best_loss / most:.2%}")
print("Trust:", {name: round(share, 2) for name, share in learner.trust.items()})
