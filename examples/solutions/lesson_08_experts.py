# %% [markdown]
# # Solutions to lesson 8
#
# ## Exercise 1
#
# $n \varepsilon T / 2 = \sqrt T$ gives $\varepsilon = 2 / (n \sqrt T)$, so the grid has
# $(n \sqrt T / 2)^n$ points. For $T = 10{,}000$ that is 50 for $n = 1$, ten thousand for $n = 2$,
# 3,375,000 for $n = 3$, and about $10^{27}$ for $n = 10$. `Discretized` stops at a million, so it
# accepts $n = 2$ and no more.

# %%
import numpy as np

import olcvx as ol

T = 10_000
accepted = {}
for n in (1, 2, 3, 10):
    epsilon = 2 / (n * np.sqrt(T))
    print(f"n = {n:2}: ε = {epsilon:.4f}, and {epsilon**-n:.3g} points")
    try:
        accepted[n] = len(ol.Discretized(ol.box(0, np.ones(n)), epsilon).points)
    except ol.DeclarationError as refusal:
        print("   ", refusal)

assert accepted == {1: 50, 2: 10_000}

# %% [markdown]
# ## Exercise 2
#
# The theorem's rate is set for the worst stream. On this one the leader soon stops changing, so the
# stability terms vanish, the self-tuned rate stays high, and the regret stops growing.

# %%
mistakes = np.random.default_rng(0).random((300, 20)) < 0.5
mistakes[:, 0] = False
fixed, tuned = (
    ol.play(ol.MultiplicativeUpdates(20, eta), mistakes).regret
    for eta in (np.sqrt(8 * np.log(20) / 300), None)
)
print(f"Regret {fixed:.1f} at the theorem's rate, and {tuned:.1f} self-tuned.")
assert tuned < fixed / 2

# %% [markdown]
# ## Exercise 3
#
# The adversary can work out which expert the learner will follow. It charges that one 1, and the
# other 0. The learner pays $T$. The two experts pay $T$ between them, so the better one pays at
# most $T/2$.
