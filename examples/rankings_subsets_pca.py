"""Three discrete choices, each learned over its convex hull and then drawn, on generated data."""

import cvxpy as cp
import numpy as np

import olcvx as ol

ROUNDS = 300
rng = np.random.default_rng(0)
appeal = np.array([0.1, 0.6, 0.2, 0.9, 0.4])
clicks = rng.random((ROUNDS, 5)) < appeal
print(f"Generated data: five items are clicked with the chances {appeal}.")

# A ranking: P[i, j] is the chance that place i shows item j. A click costs its place.
P = cp.Variable((5, 5), nonneg=True)
ranker = ol.RFTL(ol.ActionSet(P, [cp.sum(P, axis=0) == 1, cp.sum(P, axis=1) == 1]), ol.entropy)
run = ol.play(ranker, [np.outer(range(5), clicked) for clicked in clicks])
print(f"Ranking: drew {ol.sample_permutation(ranker.predict(), rng)}, regret {run.regret:.1f}")

# Two of five: x[i] is the chance that item i is shown. A click on an item shown gains 1.
x = cp.Variable(5, bounds=[0, 1])
picker = ol.RFTL(ol.ActionSet(x, [cp.sum(x) == 2]), ol.entropy)
run = ol.play(picker, -1.0 * clicks)
print(f"Two of five: drew {ol.sample_subset(picker.predict(), rng)}, regret {run.regret:.1f}")

# Online PCA: W is a mixture of directions, and gains the variance that it captures.
W = cp.Variable((3, 3), PSD=True)
tracker = ol.RFTL(ol.ActionSet(W, [cp.trace(W) == 1]), -cp.von_neumann_entr(W))
axis = np.array([0.6, 0.0, 0.8])
samples = rng.normal(size=(ROUNDS, 3)) + 2 * rng.normal(size=(ROUNDS, 1)) * axis
run = ol.play(tracker, [-np.outer(sample, sample) for sample in samples])
chances, directions = np.linalg.eigh(tracker.predict())
drawn = directions[:, ol.sample_subset(chances, rng)[0]]
print(f"PCA: drew ±{np.abs(drawn).round(2)} for the axis {axis}, regret {run.regret:.1f}")
