"""Order bread for 35 stores that share one oven, from their past sales, the calendar and weather.

    python examples/bakery_orders.py [FOLDER]

FOLDER holds bakery.npz, and is by default $OLCVX_DATA/features. The data are from the Python
package ddop (BSD-3-Clause).
"""

import os
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np

import olcvx as ol

usual = Path(os.environ.get("OLCVX_DATA", "data"), "features")
path = (Path(sys.argv[1]) if len(sys.argv) > 1 else usual) / "bakery.npz"
if not path.is_file():
    print(f"Skipped: there is no {path}.")
    print("Give its folder, or set OLCVX_DATA, as docs/data.md says.")
    sys.exit()

data = np.load(path)
demand, calendar = data["demand"], data["features"]
stores, days = demand.shape[1], range(28, 28 + 365)

x = cp.Variable(stores, nonneg=True)
K = ol.ActionSet(x, [cp.sum(x) <= 1.4 * demand[:28].sum(axis=1).mean()])
learner, plain = ol.Contextual(K, ol.euclidean), ol.RFTL(K, ol.euclidean)
costs = {"With features": 0.0, "Without": 0.0, "Last week's sales": 0.0}

for day in days:
    features = {
        "yesterday": demand[day - 1],
        "last week": demand[day - 7],
        "usual for the weekday": demand[day - 28 : day : 7].mean(axis=0),
        "this week's mean": demand[day - 7 : day].mean(axis=0),
        **{f"calendar {i}": column for i, column in enumerate(calendar[day].T)},
    }
    orders = [learner.predict(features), plain.predict(), demand[day - 7]]
    # A loaf short costs four times as much as a loaf left over.
    loss = ol.Pinball(np.eye(stores), demand[day], 0.8)
    learner.update(loss)
    plain.update(loss)
    for name, order in zip(costs, orders, strict=True):
        costs[name] += loss.value(order)

print(f"The mean cost of a day, over {len(days)} days. Data: ddop.")
for name, cost in costs.items():
    print(f"  {name:<18} {cost / len(days):.1f}")
print("The last day in four stores:")
print("  forecast", learner.forecast(features)[:4].round(), " order", orders[0][:4].round())
