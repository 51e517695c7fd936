# %% [markdown]
# # 16. Bandits: EXP3 from scratch
#
# There are $N$ **arms**, each with a loss in $[0, 1]$. You pull one, and see the loss of that one
# alone. This is the experts' problem of lesson 8 with **bandit feedback**. To learn about an arm
# you must pay for it.
#
# The losses are simulated. Change $R$, and the learner follows.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

N, T = 5, 4000
x = cp.Variable(N, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1])
R = -cp.sum(cp.entr(K.x))

rng = np.random.default_rng(0)
losses = 1.0 * (rng.random((T, N)) < np.linspace(0.7, 0.3, N))

# %% [markdown]
# ## An estimate that is right on average
#
# Draw the arm $i$ from a distribution $x$. Charge it the loss that you saw, divided by $x_i$, and
# charge the others 0. Arm $i$ is charged with probability $x_i$, so the mean of this
# **importance-weighted estimate** $\hat g$ is the whole vector of losses $g$.


# %%
def estimate(shares, arm, loss):
    guess = np.zeros(N)
    guess[arm] = loss / shares[arm]
    return guess


shares, g = rng.dirichlet(np.ones(N)), rng.random(N)
assert np.allclose(sum(shares[arm] * estimate(shares, arm, g[arm]) for arm in range(N)), g)

# %% [markdown]
# ## RFTL on the estimates
#
# Give those estimates to RFTL, as if they were the losses. With entropy, that is **EXP3**. An arm
# that is seldom pulled is seldom charged, so its weight recovers, and no separate rule for
# exploring is needed.


# %%
def exp3(losses, eta):
    learner, paid, played = ol.RFTL(K, R, eta), [], []
    for row in losses:
        shares = learner.predict()
        arm = rng.choice(N, p=shares / shares.sum())
        learner.update(estimate(shares, arm, row[arm]))  # the rest of the row is never seen
        paid.append(row[arm])
        played.append(shares)
    return np.array(paid), np.array(played)


eta = np.sqrt(2 * np.log(N) / (N * T))
paid, played = exp3(losses, eta)

# %% [markdown]
# ## Why it works
#
# The estimates can be huge, so a bound in their largest entry is useless. The *local* norm saves
# the proof. Under entropy a round's stability term is at most $\frac\eta2 \sum_i x_i \hat g_i^2$,
# and a huge entry has a tiny $x_i$. The mean of that sum is $\sum_i g_i^2 \le N$. So
# [Theorem 26](../docs/proofs.md#bandit-feedback) gives
#
# $$\mathbb E\, \mathrm{Regret} \le \frac{\eta N T}{2} + \frac{\ln N}{\eta} = \sqrt{2 N T \ln N}$$
#
# at the rate above. Seeing one loss in $N$ costs a factor of about $\sqrt N$.

# %%
full = ol.play(ol.RFTL(K, R, eta=np.sqrt(8 * np.log(N) / T)), losses)
behind = np.cumsum(paid - losses @ full.best_action)
theorem = np.sqrt(2 * N * T * np.log(N))
print(f"Regret {behind[-1]:.0f} from one loss a round, and {full.regret:.0f} from all of them.")
print(f"The theorem allows {theorem:.0f} on average.")

# %% [markdown]
# **Careful:** the theorem is about the mean over the draws, and one run may lie above it. Nor can
# the learner certify its own run, since it never sees what the best arm paid.
#
# On a set that is not a simplex, one number says less still. Lesson 11 shows the estimate for that
# case.

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
t = np.arange(1, T + 1)
colors = ["#CC79A7", "#E69F00", "#D55E00", "#009E73", "#0072B2"]
left.stackplot(t, played.T, colors=colors, labels=[f"arm {i}" for i in range(N)], lw=0)
left.set(xlabel="round", ylabel="probability", xlim=(1, T), ylim=(0, 1))
left.legend(fontsize="small", loc="upper right", reverse=True)
left.set_title("EXP3 finds the best arm", loc="left")
right.plot(t, eta * N * t / 2 + np.log(N) / eta, "--", color="#D55E00", label="EXP3's theorem")
right.plot(t, behind, color="#D55E00", label="EXP3")
ol.plot_regret({"all losses seen": full}, bound=False, ax=right)
right.set_title("The price of seeing one loss", loc="left")
figure.savefig("lesson_16.png")
print("Saved lesson_16.png")

# %% [markdown]
# ## Exercises
#
# 1. Leave out the division by `shares[arm]`. Take two arms that always lose 0.2 and 0.6. Where do
#    the shares settle, and how does the regret grow?
# 2. Tsallis entropy, $R = -\sum \sqrt{x_i}$, removes the $\ln N$ from the bound. Work out its $D$,
#    and its inverse Hessian. What do they give for the mean of
#    $\hat g^\top [\nabla^2 R]^{-1} \hat g$?
# 3. **Prove** that $\mathbb E \sum_i x_i \hat g_i^2 = \sum_i g_i^2$, and that
#    $\mathbb E \sum_i \hat g_i^2$ has no limit that holds for all $x$.
