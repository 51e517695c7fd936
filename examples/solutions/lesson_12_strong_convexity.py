# %% [markdown]
# # Solutions to lesson 12
#
# ## Exercise 1
#
# Each step closes $1/(10t)$ of the distance to 1, so the distance falls like $t^{-1/10}$. The
# regret then grows like $T^{4/5}$, by a factor of 3 when the horizon is multiplied by 4. That is
# far worse than the $\sqrt T$ which needs no curvature at all.

# %%
import numpy as np

import olcvx as ol

learner = ol.GradientDescent(ol.box(-1, 1), lambda t: 1 / (20 * t))
regrets = ol.play(learner, [ol.SquaredDistance(1)] * 1600).regret_curve[[99, 399, 1599]]
print("Regret:", regrets.round(1))
assert np.allclose(regrets[1:] / regrets[:-1], 4**0.8, rtol=0.02)

# %% [markdown]
# ## Exercise 2
#
# The self-tuned learner has a regret of order $\sqrt T$, so the expected loss of its average is
# within about $1/\sqrt T$ of the least.


# %%
def draw(rng):
    return ol.Absolute(1, rng.exponential())


found = ol.minimize_stochastic(ol.GradientDescent(ol.box(0, 3)), draw, 1000, seed=0)
print(f"The average action is {found.action:.3f}, and ln 2 is {np.log(2):.3f}.")
assert abs(found.action - np.log(2)) < 0.1

# %% [markdown]
# ## Exercise 3
#
# The gradient is $2 (x_t - y_t)$, so $x_{t+1} = x_t - (x_t - y_t) / t$. That is
# $t\, x_{t+1} = (t - 1)\, x_t + y_t$. By induction $t\, x_{t+1} = y_1 + \dots + y_t$, so $x_{t+1}$
# is the mean, which is the leader.
