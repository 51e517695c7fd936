# %% [markdown]
# # 14. Portfolios, and the online Newton step
#
# Each morning you split your wealth among some assets, in the shares $x$. By evening asset $i$ has
# been multiplied by $r_i$, and your wealth by $r \cdot x$. Take the loss $-\ln (r \cdot x)$. The
# total loss is then minus the logarithm of your final wealth, and the comparator is the best
# **constant rebalanced portfolio**.
#
# Add a limit to $K$, and the lesson follows. The market is simulated.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(3, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])

# %% [markdown]
# The first asset is cash. The second doubles or halves by a fair coin, and the third is multiplied
# by 1.5 or by 0.6. None of them grows in the long run. But a fixed mix sells after each rise and
# buys after each fall, and that does grow.

# %%
T = 600
rng = np.random.default_rng(0)
coins = rng.permuted(np.tile([0, 1], (2, T // 2)), axis=1)  # as many heads as tails
returns = np.column_stack([np.ones(T), np.take([0.5, 2], coins[0]), np.take([0.6, 1.5], coins[1])])
losses = list(map(ol.LogWealth, returns))

newton = ol.play(ol.OnlineNewtonStep(K), losses)
print("Holding each asset gives ln(wealth) =", np.log(returns).sum(axis=0).round(1) + 0)
print(f"The best fixed mix, {newton.best_action.round(2)}, gives {-newton.best_loss:.1f}.")

# %% [markdown]
# ## Exp-concave losses
#
# This loss is not strongly convex. It depends on $r \cdot x$ alone, so it is flat in every other
# direction. But $e^{-f}$ is concave, and such an **exp-concave** loss curves along its own gradient
# $g$. For some $\beta > 0$ and all $u$ in $K$,
#
# $$f(u) \ge f(x) + g \cdot (u - x) + \frac\beta2 \big(g \cdot (u - x)\big)^2.$$
#
# The **online Newton step** follows the leader of these parabolas, with a small ridge
# $\varepsilon$. Its metric is $M = \varepsilon I + \beta \sum g g^\top$, so it moves slowly in the
# directions of which it has seen much.
#
# A round's stability term is at most $\frac12 g^\top M^{-1} g$. Each such term also raises
# $\ln \det M$, which can grow only as $n \ln T$. That is
# [Theorem 19](../docs/proofs.md#the-online-newton-step): the regret is of order
# $(n / \beta) \ln T$. Check its key step on this run's gradients.

# %%
gradients = -returns / np.sum(returns * newton.actions, axis=1, keepdims=True)
M, terms = np.eye(3), []
for g in gradients:
    M = M + np.outer(g, g)
    terms.append(g @ np.linalg.solve(M, g))
print(f"Σ gᵀM⁻¹g = {sum(terms):.1f}, and ln det M = {np.linalg.slogdet(M)[1]:.1f}")
assert sum(terms) <= np.linalg.slogdet(M)[1]

# %% [markdown]
# Compare it with RFTL under entropy, which treats the losses as linear, and is known here as
# **exponentiated gradient**. A regret of $a$ means ending with $e^{-a}$ of the best fixed mix's
# wealth.

# %%
runs = {"OnlineNewtonStep": newton, "RFTL": ol.play(ol.RFTL(K, ol.entropy), losses)}
for name, run in runs.items():
    print(f"{name:>16}: ln(wealth) {-run.total_loss:.1f},", end=" ")
    print(f"regret {run.regret:.1f}, proved bound {run.bound:.1f}")
    assert run.regret <= run.bound

# %% [markdown]
# **Careful:** this market is far wilder than a real one, and trading is free in it.
# [Choosing](../docs/choosing.md) has results on real prices, and `ol.Switching` charges for trades.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
days = np.arange(1, T + 1)
held = left.plot(days, np.cumsum(np.log(returns), axis=0), color="#7A8691", lw=0.8)
held[0].set_label("each asset alone")
left.plot(days, np.cumsum(np.log(returns @ newton.best_action)), "#009E73", label="best fixed mix")
left.plot(days, -np.cumsum(newton.losses), color="#0072B2", label="OnlineNewtonStep")
left.set(xlabel="day", ylabel="ln(wealth)")
left.spines[["top", "right"]].set_visible(False)
left.legend(frameon=False, fontsize="small")
left.set_title("A mix grows where no asset does", loc="left")
ol.plot_regret(runs, ax=right).set_title("Regret, in ln(wealth)", loc="left")
figure.savefig("lesson_14.png")
print("Saved lesson_14.png")

# %% [markdown]
# ## Exercises
#
# 1. Take cash, and an asset that doubles and halves in turn. Find the best fixed mix by hand, and
#    its growth in two days. Check it with `run.best_action`.
# 2. `ol.Squared` is exp-concave too. On a wide box, with `epsilon=2`, compare the online Newton
#    step's action with ridge regression on the rounds so far.
# 3. **Prove** the step that was checked above: if $M' = M + g g^\top$ and $M$ is positive definite,
#    then $g^\top M'^{-1} g \le \ln \det M' - \ln \det M$.
