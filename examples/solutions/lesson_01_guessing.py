# %% [markdown]
# # Solutions to lesson 1
#
# ## Exercise 1
#
# Once the mean has settled near $p$, a round's expected loss is the variance $p(1 - p)$. So the
# regret $\sum \text{loss} / t$ rises by $p(1 - p)$ for each unit of $\ln T$: by 0.09 for $p = 0.1$,
# and by 0.25 for $p = 0.5$.
#
# The adversary holds the mean at a half, and so charges a quarter a round. The fair coin does the
# same without looking at your guess.

# %%
import numpy as np

import olcvx as ol

K = ol.box(0, 1)
early, late = 100, 1000
rng = np.random.default_rng(0)


def slope(adversary):
    """Each length of game has its own best guess, which `between` finds."""
    run = ol.play(ol.FTL(K), adversary, rounds=late)
    return (run.regret - run.between(1, early).regret) / np.log(late / early)


for p in (0.1, 0.5):
    found = slope(map(ol.SquaredDistance, 1.0 * (rng.random(late) < p)))
    print(f"p = {p}: slope {found:.3f}, predicted {p * (1 - p):.3f}")
    assert abs(found - p * (1 - p)) < 0.03

found = slope(lambda t, guess: ol.SquaredDistance(1 if guess < 0.5 else 0))
print(f"The adversary: slope {found:.3f}")
assert abs(found - 0.25) < 0.01

# %% [markdown]
# ## Exercise 2
#
# Repeating the last number pays 1 in all, and FTL pays about 50. The theorem compares with *fixed*
# guesses, and the best of those pays 50 too. Lesson 11 compares with a guess that moves.

# %%
run = ol.play(ol.FTL(K), map(ol.SquaredDistance, [0] * 100 + [1] * 100))
print(f"FTL pays {run.total_loss:.1f}, and the best fixed guess {run.best_loss:.1f}.")
assert np.isclose(run.best_loss, 50) and run.regret < 1

# %% [markdown]
# ## Exercise 3
#
# The first $t - 1$ losses add up to $(t - 1)(x - x_t)^2$ plus their least value, since $x_t$ is
# their mean. Add $(x - y_t)^2$, and minimize. The new mean is $x_t + (y_t - x_t)/t$, and the least
# value rises by
#
# $$(t - 1) \frac{(y_t - x_t)^2}{t^2} + \Big(1 - \frac1t\Big)^2 (y_t - x_t)^2 = \Big(1 -
# \frac1t\Big)(y_t - x_t)^2.$$
#
# FTL pays $(y_t - x_t)^2$, so the regret rises by $1/t$ of that.
