# %% [markdown]
# # 1. Guessing numbers and vectors
#
# In each round you guess a number $x$ in a set $K$. Then a number $y$ in $[0, 1]$ is revealed, and
# you pay $(x - y)^2$. Your **regret** is what you paid in all, less what the best fixed guess would
# have paid. It is **sublinear** if it grows more slowly than the number of rounds $T$, so that in
# the long run you do as well as that guess.
#
# $K$ is declared in CVXPY. Change it, or make `x` a vector, and the lesson follows.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(name="x")
K = ol.ActionSet(x, [x >= 0, x <= 1])

# %% [markdown]
# **Follow the leader** (FTL) plays the guess that has done best so far. That is the point of $K$
# nearest the mean of the past $y$.

# %%
T = 1000
t = np.arange(1, T + 1)
rng = np.random.default_rng(0)

numbers = rng.random((T, *K.x.shape))
stochastic = ol.play(ol.FTL(K), map(ol.SquaredDistance, numbers))

nearest = ol.Geometry(K, ol.euclidean).project
for seen in (1, 10, 100):
    assert np.allclose(stochastic.actions[seen], nearest(numbers[:seen].mean(axis=0)), atol=1e-5)

# %% [markdown]
# These numbers are independent and uniform, with variance 1/12. Even the best fixed guess pays at
# least that much a round, and FTL pays little more than it. Regret leaves out the part of the loss
# that no fixed guess avoids.

# %%
print(f"A round costs FTL {stochastic.total_loss / T:.4f},", end=" ")
print(f"and the best fixed guess {stochastic.best_loss / T:.4f}.")

# %% [markdown]
# ## An adversary
#
# Now $y$ is chosen by someone who knows your guess, and picks the end that is further away. There
# is no distribution to learn. FTL pays more, but so does every fixed guess.


# %%
def far_end(t, guess):
    return ol.SquaredDistance(np.where(guess < 0.5, 1, 0))


adversarial = ol.play(ol.FTL(K), far_end, rounds=T)

# %% [markdown]
# A new number moves the mean by $1/t$ of the error, so the leader soon holds still. If no error is
# above $\rho$, then $\mathrm{Regret} \le 2\rho^2 (1 + \ln T)$:
# [Theorem 2](../docs/proofs.md#guessing-numbers) takes two steps, and `audit` checks both. On
# $[0, 1]$ the customary statement is $\mathrm{Regret} \le 4 + 4 \ln T$.

# %%
runs = {"stochastic": stochastic, "adversarial": adversarial}
for name, run in runs.items():
    audit = run.audit()
    assert audit.holds
    print(f"{name:>11}: paid {run.total_loss:5.1f}, regret {run.regret:.2f},", end=" ")
    print(f"theorem {audit.steps[-1].formula} = {audit.bound:.1f}")

# %% [markdown]
# Where FTL can play the mean itself, as on $[0, 1]$, more is true. The regret is exactly
# $\sum_t (\text{loss in round } t) / t$, for any numbers at all.

# %%
for name, run in runs.items():
    print(f"{name:>11}: regret {run.regret:.4f}, and Σ loss / t = {np.sum(run.losses / t):.4f}")

# %% [markdown]
# ## Any dimension
#
# Leave $K$ aside. Guess a vector in the unit ball, and pay $\lVert x - y \rVert^2$. Nothing in the
# argument counts the entries of $x$, so $\mathrm{Regret} \le 8 + 8 \ln T$ in every dimension.

# %%
vectors = {}
for n in (2, 20, 200):
    targets = rng.normal(size=(T, n))
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    run = vectors[f"n = {n}"] = ol.play(ol.FTL(ol.ball(n)), map(ol.SquaredDistance, targets))
    assert np.isclose(run.regret, np.sum(run.losses / t), atol=1e-4)
    assert run.regret <= 8 + 8 * np.log(T)
    print(f"n = {n:3}: regret {run.regret:.2f}")

# %% [markdown]
# On a logarithmic axis of rounds, $\ln T$ is a straight line. The dashed curves are the bounds that
# olcvx proves for each run, which are far below the theorem's.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret(runs, log="x", ax=left)
ol.plot_regret(vectors, log="x", ax=right)
left.set_title(f"On K: the theorem allows {audit.bound:.0f}", loc="left")
right.set_title(f"On the unit ball: the theorem allows {8 + 8 * np.log(T):.0f}", loc="left")
figure.savefig("lesson_01.png")
print("Saved lesson_01.png")

# %% [markdown]
# ## Exercises
#
# 1. Draw the numbers from a coin that shows 1 with probability $p$. From
#    $\mathrm{Regret} = \sum \text{loss} / t$, predict the slope of the regret against $\ln T$, and
#    check it for $p = 0.1$ and $p = 0.5$. Which coin is as hard as the adversary?
# 2. Play `ol.FTL` on $[0, 1]$ against the numbers 0, 0, …, 0, 1, 1, …, 1, with 100 of each. How
#    does its total loss compare with that of repeating the last number? Does that contradict the
#    theorem?
# 3. **Prove** that $\mathrm{Regret} = \sum_t (\text{loss in round } t) / t$ on $[0, 1]$, if the
#    first guess is 0. Show first that the best fixed guess's total rises by
#    $(1 - 1/t)(y_t - x_t)^2$ in round $t$.
