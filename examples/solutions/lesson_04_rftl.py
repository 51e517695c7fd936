# %% [markdown]
# # Solutions to lesson 4
#
# ## Exercise 1
#
# With the cap, under either regularizer, the most slack is in the `per-round limit`. It allows
# $2\eta\lambda$ in every round: the worst gradient, at the flattest point of $K$. These costs are
# mostly smaller than the worst, and the part that they share in every entry moves nothing.
#
# To take the slack up, make every cost as large as allowed, and reverse it in each round. The
# learner then swings to and fro, and pays for every swing.
#
# No costs take up more than half. Write step 1 of [the proof](../../docs/proofs.md#rftls-bound)
# with Lemma 4 at $x_t$ as well as at $x_{t+1}$. Then $\eta\, g_t \cdot v$ is at least the
# sum of *two* divergences, and $g_t \cdot v \le \eta\lambda$.

# %%
import cvxpy as cp
import numpy as np

import olcvx as ol

x = cp.Variable(3, name="x")
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] <= 0.5])
regularizers = {"entropy": -cp.sum(cp.entr(K.x)), "Tsallis": -cp.sum(cp.sqrt(K.x))}

T = 200
given = np.random.default_rng(2).uniform(-0.8, 0.8, size=(T, 3)) + [-0.1, 0.2, 0]
swinging = np.outer((-1) ** np.arange(T), [1, -1, -1])


def audit_of(R, costs):
    eta = ol.bounds.constants(K, R, costs).rftl(T).eta
    return ol.play(ol.RFTL(K, R, eta), costs).audit()


def share_used(audit):
    return audit.by_round["stability"].sum() / audit.by_round["limit"].sum()


for name, R in regularizers.items():
    before, after = audit_of(R, given), audit_of(R, swinging)
    loosest = max(before.steps[1:], key=lambda step: step.slack)
    print(f"{name}: the most slack is {loosest.slack:.1f}, in the {loosest.name}.")
    print(f"  The costs use {share_used(before):.0%} of it, and swings {share_used(after):.0%}.")
    assert before.holds and after.holds
    assert loosest.name == "per-round limit"
    assert 3 * share_used(before) < share_used(after) <= 0.5

# %% [markdown]
# ## Exercise 2
#
# $x_t$ attains the least value before round $t$. So $\delta_t$ is $g_t \cdot x_t$, less the rise in
# that least value.

# %%
eta = 0.1
run = ol.play(ol.RFTL(ol.simplex(3), ol.entropy, eta), given[:5])
totals = np.vstack([np.zeros(3), np.cumsum(given[:5], axis=0)])
least = -np.log(np.exp(-eta * totals).sum(axis=1)) / eta
by_hand = np.sum(given[:5] * run.actions, axis=1) - np.diff(least)
print(by_hand.round(5))
assert np.allclose(by_hand, run.audit().by_round["delta"])

# %% [markdown]
# ## Exercise 3
#
# Each $x_i \ln x_i \le 0$, with equality at a corner, so $\max R = 0$. By Jensen's inequality
# $\sum x_i \ln (1 / x_i) \le \ln n$, with equality at equal weights, so $\min R = -\ln n$.
#
# The Hessian is $\mathrm{diag}(1 / x_i)$. So $g^\top [\nabla^2 R(x)]^{-1} g = \sum x_i g_i^2$,
# which is an average of the $g_i^2$.
