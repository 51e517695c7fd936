# %% [markdown]
# # Solutions to lesson 11
#
# ## Exercise 1
#
# A memory of $m$ rounds takes about $m$ rounds to notice a new season, and leaves about
# $1 / \sqrt m$ of the noise. With little noise only the first matters, and the shortest memory
# wins. With much noise a short memory chases it, and the best lies between. Nobody tells you which
# case you are in, which is why `Tracking` keeps several memories.
#
# Each run is scored here on the costs without their noise, so that luck hides less.

# %%
import numpy as np

import olcvx as ol

K, R = ol.simplex(4), ol.entropy
c = np.linspace(0.2, 0.8, 4)
means = np.repeat([c, c[::-1]] * 2, 100, axis=0)
noise = np.random.default_rng(0).normal(size=means.shape)


def behind(actions):
    """What the actions cost beyond each season's best."""
    return np.sum(means * actions) - means.min(axis=1).sum()


def played(memory, size, delay=0):
    learner = ol.RFTL(K, R, forgetting=1 - 1 / memory)
    return ol.play(learner, means + size * noise, delay=delay).actions


for size, best in [(0.1, 2), (1, 20)]:
    lost = {memory: round(behind(played(memory, size))) for memory in (2, 20, 200)}
    print(f"With noise of {size}, each memory loses {lost}")
    assert min(lost, key=lost.get) == best

# %% [markdown]
# With a delay of $d$, even a perfect tracker plays the last season's best for $d$ rounds of each
# season, and loses $0.8 - 0.2 = 0.6$ in each of them. Equal weights lose $0.3$ in every round. So
# following the seasons stops paying when $d$ is about half a season.

# %%
ignoring = behind(np.full(4, 0.25))
late = {delay: round(behind(played(2, 0.1, delay))) for delay in (0, 30, 70)}
print(f"Equal weights lose {ignoring:.0f}, and at each delay a short memory loses {late}")
assert late[30] < ignoring < late[70]

# %% [markdown]
# ## Exercise 2
#
# The mean of $v$ is 0, so a constant changes nothing on average. The noise is least for the
# constant $f(x)$, which leaves $n (c \cdot v) v$, whatever the length of the probe. `Bandit` takes
# the mean of its recent costs for it.

# %%
v = np.random.default_rng(0).normal(size=(20_000, 4))
v /= np.linalg.norm(v, axis=1, keepdims=True)
x, r, spreads = np.full(4, 0.25), 0.2, []
for baseline in (0, c @ x):
    estimates = (4 / r) * ((x + r * v) @ c - baseline)[:, None] * v
    spreads.append(estimates.std(axis=0).max())
    print(f"Less {baseline:.1f}: mean {estimates.mean(axis=0).round(1)}, noise {spreads[-1]:.1f}")
assert spreads[1] < spreads[0] / 4

# %% [markdown]
# ## Exercise 3
#
# In each round a fair coin picks the expert who pays 1, and the other pays 0. Any learner expects
# to pay $\frac12$ a round, since it acts before the toss. The sequence that follows each round's
# winner pays nothing. So the expected dynamic regret is $T/2$, and on some stream it is at least
# that.
