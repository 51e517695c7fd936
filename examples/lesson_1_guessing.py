# %% [markdown]
# # 1. Guessing numbers and vectors
#
# In each round you guess a number x in [0, 1]. Then a number y is revealed, and you pay (x − y)².
# Your **regret** is what you paid in all, less what the best fixed guess would have paid.
#
# **Follow the leader** (FTL) plays the guess that has done best so far: the mean of the past y.

# %%
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

T = 1000
t = np.arange(1, T + 1)
rng = np.random.default_rng(0)

numbers = rng.random(T)
stochastic = ol.play(ol.FTL(ol.box(0, 1)), map(ol.SquaredDistance, numbers))

running_mean = np.cumsum(numbers) / t
assert np.allclose(stochastic.actions[1:], running_mean[:-1], atol=1e-6)

# %% [markdown]
# These numbers are independent and uniform, with variance 1/12. Someone who knew their mean would
# still expect to pay 1/12 a round, and FTL pays little more. Regret leaves out the part of the
# loss that no fixed guess avoids.

# %%
print(f"FTL pays {stochastic.losses.mean():.4f} a round, and the variance is {1 / 12:.4f}.")

# %% [markdown]
# ## An adversary
#
# Now y is chosen by someone who knows your guess, and picks the end that is further away. There
# is no distribution to learn. FTL pays more, but so does every fixed guess.


# %%
def far_end(t, x):
    return ol.SquaredDistance(1 if x < 0.5 else 0)


adversarial = ol.play(ol.FTL(ol.box(0, 1)), far_end, rounds=T)

# %% [markdown]
# A new number moves the mean by 1/t of the error, so the leader soon holds still. In fact the
# regret is exactly Σ (loss in round t) / t, for any numbers at all. That grows like ln T, and the
# usual proof gives **Regret ≤ 4 + 4 ln T**.

# %%
for name, run in [("stochastic", stochastic), ("adversarial", adversarial)]:
    assert np.isclose(run.regret, np.sum(run.losses / t), atol=1e-5)
    assert run.regret <= run.bound <= 4 + 4 * np.log(T)
    print(f"{name:>11}: paid {run.losses.sum():5.1f}, regret {run.regret:.2f}")

# %% [markdown]
# ## Any dimension
#
# Guess a vector in the unit ball, and pay ‖x − y‖². Nothing in the argument counts the entries of
# x, so **Regret ≤ 8 + 8 ln T** in every dimension.

# %%
vectors = {}
for d in (2, 20, 200):
    targets = rng.normal(size=(T, d))
    targets /= np.linalg.norm(targets, axis=1, keepdims=True)
    run = vectors[f"d = {d}"] = ol.play(ol.FTL(ol.ball(d)), map(ol.SquaredDistance, targets))
    assert np.isclose(run.regret, np.sum(run.losses / t), atol=1e-4)
    assert run.regret <= 8 + 8 * np.log(T)
    print(f"d = {d:3}: regret {run.regret:.2f}")

# %% [markdown]
# On a logarithmic axis of rounds, ln T is a straight line. The dashed curves are the bounds that
# olcvx proves for each run, which are far below the theorem's.

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
ol.plot_regret({"stochastic": stochastic, "adversarial": adversarial}, log="x", ax=left)
ol.plot_regret(vectors, log="x", ax=right)
left.set_title(f"Numbers: 4 + 4 ln T is {4 + 4 * np.log(T):.0f}", loc="left")
right.set_title(f"Vectors: 8 + 8 ln T is {8 + 8 * np.log(T):.0f}", loc="left")
figure.savefig("lesson_1.png")
print("Saved lesson_1.png")

# %% [markdown]
# ## Exercise
#
# Draw the numbers from a coin that shows 1 with probability p. From Regret = Σ loss / t, predict
# the slope of the regret against ln T, and check it for p = 0.1 and p = 0.5. Which coin is as hard
# as the adversary?
