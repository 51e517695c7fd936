"""Predict clicks from sparse features, with sign constraints and an ℓ1 term. The data is generated.

Each impression has a few of 2,000 features, and only the 40 commonest have any effect. The first
ten are known not to lower the chance of a click, and the next ten not to raise it.
"""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import expit

import olcvx as ol

IMPRESSIONS, FEATURES, PER_IMPRESSION = 3000, 2000, 8

rng = np.random.default_rng(0)
popularity = 1 / np.arange(10, FEATURES + 10)
columns = rng.choice(FEATURES, IMPRESSIONS * PER_IMPRESSION, p=popularity / popularity.sum())
rows = np.repeat(np.arange(IMPRESSIONS), PER_IMPRESSION)
features = sp.csr_array((np.ones(rows.size), (rows, columns)), shape=(IMPRESSIONS, FEATURES))
truth = np.r_[np.full(10, 1.0), np.full(10, -1.5), rng.normal(size=20), np.zeros(FEATURES - 40)]
clicked = np.where(rng.random(IMPRESSIONS) < expit(features @ truth), 1, -1)

w = cp.Variable(FEATURES)
K = ol.ActionSet(w, [w[:10] >= 0, w[10:20] <= 0])
learner = ol.AdaGrad(K, eta=0.3, penalty=2e-3 * cp.norm1(w), lazy=True)
run = ol.play(learner, map(ol.Logistic, features, clicked), keep=False)

weights = learner.predict()
print(f"Generated data: {IMPRESSIONS:,} impressions, {FEATURES:,} features, 40 with an effect.")
print("Mean logistic loss, with the ℓ1 term:")
print(f"  always one half    {np.log(2):.4f}")
print(f"  learner            {run.total_loss / run.rounds:.4f}")
print(f"  best in hindsight  {run.best_loss / run.rounds:.4f}")
print(f"Regret {run.regret:.1f}, under a proved bound of {run.bound:.1f}.")
used = np.flatnonzero(weights)
print(f"{used.size} weights are not zero, and {np.sum(used < 40)} of those have an effect.")
assert (weights[:10] >= 0).all() and (weights[10:20] <= 0).all()
