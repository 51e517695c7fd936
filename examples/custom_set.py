"""A decision set of your own: a factory splits its daily output among four plants.

Each plant has a capacity, the two in the north share a power line, emissions are capped by a
permit that shrinks halfway through, and the mix may not stray far from the staffing plan. Unit
costs are known only after the day's split is chosen. They are generated here.
"""

import cvxpy as cp
import numpy as np

import olcvx as ol

x = cp.Variable(4, bounds=[0, np.array([0.5, 0.5, 0.4, 0.6])], name="share")
permit = cp.Parameter(nonneg=True, value=3.0, name="permit")
emissions = np.array([4.0, 3.0, 1.0, 2.0])
K = ol.ActionSet(
    x,
    [cp.sum(x) == 1, x[0] + x[1] <= 0.7, emissions @ x <= permit, cp.norm(x - 0.25) <= 0.35],
)
learner = ol.RFTL(K, -cp.sum(cp.entr(x)))

rng = np.random.default_rng(0)
for season, allowed in [("first half", 3.0), ("second half", 2.2)]:
    permit.value = allowed
    costs = rng.normal([10, 11, 14, 12], 2, size=(180, 4))
    run = ol.play(learner, costs)
    print(f"The {season} of a year of generated costs, with a permit of {allowed}: {run}")
    print(f"  tomorrow     {learner.predict().round(3)}\n")
    assert (run.actions @ emissions <= allowed + 1e-6).all()

print(learner.geometry.explain())
