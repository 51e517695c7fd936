# %% [markdown]
# # 17. Discrete decisions
#
# Each day you load a van with some of six parcels, up to a weight limit. Then you learn what each
# delivery was worth. Half a parcel is no use, so the set of loads is not convex.
#
# Lesson 8 made a choice convex by drawing it at random. The same works here. Change the rules, and
# the lesson follows. The values are simulated.

# %%
from itertools import product

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

weights, limit = np.array([6, 5, 5, 4, 3, 2]), 13
x = cp.Variable(6, boolean=True, name="x")
K = ol.ActionSet(x, [weights @ x <= limit])

# %% [markdown]
# ## The hull, and not the relaxation
#
# A linear loss cares only for the *mean* of a random load. The possible means form the **convex
# hull** of the allowed loads, and that is the set to learn on.
#
# **Careful:** it is tempting to keep the constraints, and let each entry range over $[0, 1]$. That
# **relaxation** is larger than the hull. Its best point may be worth more than every real load, so
# no way of drawing loads can have it as its mean.

# %%
usual = np.array([9.0, 7.0, 6.8, 5.6, 3.6, 1.6])
loads = np.array([load for load in product([0, 1], repeat=6) if K.contains(np.array(load))])

share = cp.Variable(6, bounds=[0, 1])
relaxed = ol.ActionSet(share, [weights @ share <= limit]).argmin(-usual)
print(f"The best of the {len(loads)} loads is worth {(loads @ usual).max():.1f}.")
print(f"The relaxation's best point, {relaxed.round(2) + 0}, is worth {relaxed @ usual:.1f}.")

# %% [markdown]
# ## Learn a mean, and draw a load
#
# The hull of a large problem has too many faces to write down. But an integer solver can find the
# best load for any linear cost, which makes it a **linear oracle** for the hull. olcvx keeps the
# loads that it has found, takes RFTL's step over their mixes, and asks the oracle for one more.
#
# `predict()` gives a load, and `predict(mean=True)` the point of the hull that it was drawn from.

# %%
T = 60
values = usual * np.random.default_rng(0).lognormal(0, 0.5, size=(T, 6))

learner, means, drawn = ol.RFTL(K, ol.euclidean, seed=1), [], []
for day in values:
    means.append(learner.predict(mean=True))
    drawn.append(learner.predict())
    learner.update(-day)  # a loss is minus a value

print("The last mean is", means[-1].round(2) + 0, "and its load", drawn[-1])
assert all(K.contains(load) for load in drawn)

# %% [markdown]
# The regret of the loads is that of the means, plus what the draws cost by chance. For linear
# losses that is 0 on average, by [Theorem 27](../docs/proofs.md#whole-numbers). The run's bound
# adds it as it fell out, and also the gaps of the inexact steps.

# %%
summary = learner.summary()
best = loads[np.argmax(loads @ values.sum(axis=0))]
behind = {"the loads": best - np.array(drawn), "their means": best - np.array(means)}
behind = {name: np.cumsum(np.sum(values * gap, axis=1)) for name, gap in behind.items()}
print(f"Regret {summary.regret:.1f}, proved bound {summary.bound:.1f}.", end=" ")
print(f"The means have a regret of {behind['their means'][-1]:.1f}.")
assert np.isclose(summary.regret, behind["the loads"][-1]) and summary.regret <= summary.bound

# %% [markdown]
# Successive draws are coupled, so that the load changes only when the mean does. Independent draws
# would have the same means, and repack the van far more often.

# %% tags=["hide-input"]
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
for ax, table, title in [(axes[0], means, "The means"), (axes[1], drawn, "The loads drawn")]:
    look = {"cmap": "Blues", "vmin": 0, "vmax": 1, "aspect": "auto", "interpolation": "nearest"}
    ax.imshow(np.transpose(table), extent=(0.5, T + 0.5, 5.5, -0.5), **look)
    ax.set(xlabel="day", ylabel="parcel")
    ax.set_title(title, loc="left")
for (name, curve), color in zip(behind.items(), ["#0072B2", "#D55E00"], strict=True):
    axes[2].plot(range(1, T + 1), curve, color=color, label=name)
axes[2].set(xlabel="day", ylabel="regret")
axes[2].spines[["top", "right"]].set_visible(False)
axes[2].legend(frameon=False, fontsize="small")
axes[2].set_title("The draws add noise, and no bias", loc="left")
figure.savefig("lesson_17.png")
print("Saved lesson_17.png")

# %% [markdown]
# ## Exercises
#
# 1. Take a point of the relaxation that is at the weight limit, with all its entries equal. Load
#    each parcel independently, with that probability. How often is the van overweight?
# 2. For "any 2 of 6", the relaxation *is* the hull. Learn on it with no integer variable, and draw
#    with `ol.sample_subset`. Check that the draws have the right mean.
# 3. **Prove** that the best fixed point of the hull is no better than the best allowed point, if
#    the losses are linear. Show by an example that this fails for $(x - y)^2$.
