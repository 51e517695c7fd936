# %% [markdown]
# # 15. Optimism, and learning from features
#
# So far you knew nothing of a round before you acted. Often you do: today is like yesterday, or
# there is a forecast. This lesson uses such knowledge in two ways, which answer different
# questions.
#
# `x` may be a vector of any length, and $K$ any bounded set. The costs are simulated.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(3, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
R = -cp.sum(cp.entr(K.x))

# %% [markdown]
# ## Hints
#
# The cheat of lesson 2 saw each gradient one round early, and had no regret. **Optimistic RFTL**
# imitates it. It takes a **hint** $m_t$, which is a guess at $g_t$, and counts it as already seen:
#
# $$x_t \text{ minimizes } \eta\, (L_{t-1} + m_t) \cdot x + R(x).$$
#
# Only the surprise $g_t - m_t$ can now move the leader. So by
# [Theorem 12](../docs/proofs.md#optimism), the self-tuned regret is of order
# $\sqrt{D \sum \lVert g_t - m_t \rVert^2}$. A perfect hint gives no regret, and a useless one of
# the gradients' size costs only a constant factor.
#
# These costs keep changing the leader, as the trap did. The hints are the true costs, with more and
# more noise.

# %%
T, n = 200, K.x.size
rng = np.random.default_rng(0)
costs = np.cos(2 * np.pi * (np.arange(T)[:, None] + np.arange(n)) / n)
costs += rng.normal(0, 0.05, size=(T, n))

plain = ol.play(ol.RFTL(K, R), costs)
print(f" no hints: regret {plain.regret:6.1f}, proved bound {plain.bound:5.1f}")
noises, hinted = [0, 0.1, 0.3, 1], []
for noise in noises:
    hints = costs + noise * rng.normal(size=(T, n))
    hinted.append(run := ol.play(ol.RFTL(K, R, hints=hints), costs))
    print(f"noise {noise:3}: regret {run.regret:6.1f}, proved bound {run.bound:5.1f}")
    assert run.regret <= run.bound + 1e-6

# %% [markdown]
# ## Features
#
# A hint still aims at the best *fixed* action. It is one round's worth, set against the sum of all
# the past, so it cannot move an action that has a long lead.
#
# Now let the first entry be the cheapest on average, but the dearest when it rains. You see the
# rain before you act. The right answer is a **policy**, which is a map from what you see to an
# action.
#
# `Contextual` learns one. It forecasts the costs from the **features** by ridge regression,
# corrects the forecast by how its decisions fared, and acts on that. It also mixes in an RFTL that
# ignores the features. By [Theorem 20](../docs/proofs.md#a-mix), that keeps RFTL's rate against
# fixed actions, however misleading the features are.

# %%
rain = 1.0 * (rng.random((T, 1)) < 0.3)
expected = np.resize([0.2, 0.8, 0.9], n) + rain * np.resize([1.2, 0, 0.1], n)
costs = expected + rng.normal(0, 0.1, size=(T, n))

runs = {
    "RFTL": ol.play(ol.RFTL(K, R), costs),
    "RFTL, with the expected costs as hints": ol.play(ol.RFTL(K, R, hints=expected), costs),
    "Contextual, which sees the rain": ol.play(ol.Contextual(K, R), costs, features=rain),
}
dry, wet = (K.argmin(expected[day]) for day in (rain.argmin(), rain.argmax()))
policy = np.where(rain, wet, dry)
for name, run in runs.items():
    print(f"{run.regret_against(policy):5.1f} behind the best policy: {name}")
    assert run.regret <= run.bound + 1e-6

# %% [markdown]
# **Careful:** `run.bound` is against fixed actions alone. Nothing is proved against a policy.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(noises, [run.bound for run in hinted], "o-", color="#0072B2", label="with hints")
left.axhline(plain.bound, color="#D55E00", label="without")
left.set(xlabel="noise in the hints", ylabel="proved bound")
left.set_title("The bound follows the hints' errors", loc="left")
looks = [{"color": "#D55E00"}, {"color": "#0072B2", "ls": ":"}, {"color": "#009E73"}]
for (name, run), look in zip(runs.items(), looks, strict=True):
    right.plot(np.cumsum(run.losses - np.sum(costs * policy, axis=1)), label=name, **look)
right.set(xlabel="round", ylabel="regret against the best policy")
right.set_title("Features move the action, and hints do not", loc="left")
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small")
figure.savefig("lesson_15.png")
print("Saved lesson_15.png")

# %% [markdown]
# ## Exercises
#
# 1. `hints="last"` guesses that the last gradient will repeat. On $[-1, 1]$, try it on costs that
#    change sign every round, and on costs that change sign every 50 rounds. Predict which it helps.
# 2. Give `Contextual` a feature that is pure noise. How much does it lose to RFTL? Look at its
#    `trust`.
# 3. **Prove** that with perfect hints, at a fixed rate,
#    $\mathrm{Regret}(u) \le (R(u) - \min R) / \eta$.
