# %% [markdown]
# # 7. A decision set of your own
#
# Textbooks keep to the simplex and the ball because their projections have formulas. A real
# decision has rules of its own, and with olcvx you need only write them down.
#
# You run a battery. Each evening you commit to tomorrow's plan: how much to buy in each two-hour
# block, where a negative amount is a sale. Then the prices come out, and you pay for the plan.
#
# Add a rule to `K`, or take one away, and the lesson follows. The prices are simulated.

# %%
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import olcvx as ol

x = cp.Variable(12, name="x")  # kWh bought in each block
stored = cp.Variable(13, name="stored")  # kWh in the battery between blocks
capacity = cp.Parameter(value=10.0, name="capacity")
K = ol.ActionSet(
    x,
    [
        stored[1:] == stored[:-1] + x,
        stored >= 0,
        stored <= capacity,
        stored[0] == 2,  # each day starts and ends alike, so that the days are separate rounds
        stored[-1] == 2,
        cp.abs(x) <= 4,  # the charger's limit
        cp.sum_squares(x) <= 80,  # a limit on heat, which grows with the square of the current
    ],
)
R = 0.5 * cp.sum_squares(K.x)

# %% [markdown]
# ## Three questions to ask of a model
#
# 1. **What is the action?** It is what you commit to before the loss is known: here `x`. The
#    variable `stored` only helps to say which plans are possible. Such *auxiliary* variables are
#    free, and no loss mentions them.
# 2. **Is the set convex?** The average of two allowed plans must be allowed. Limits on convex
#    functions and linear equations pass.
# 3. **Is the loss convex in the action?** The bill is prices·x, which is linear.
#
# "Trade at least 1 kWh in the first block" fails the second. Buying 1 and selling 1 both obey it,
# and their average does not.

# %%
try:
    K.where(cp.abs(K.x[0]) >= 1)
except ol.DeclarationError as refusal:
    print(refusal)

# %% [markdown]
# ## Question the set before you learn on it
#
# A missing rule is easy to see in a plan, and hard to see in a regret curve. Try plans whose answer
# you know, and look at the best plan for a typical day.

# %%
hours = np.arange(0, 24, 2)
usual = np.array([12, 10, 11, 22, 26, 16, 12, 14, 24, 36, 28, 16])  # cents a kWh

print("Doing nothing is allowed:", K.contains(np.zeros(12)))
print("Selling all day is allowed:", K.contains(-np.ones(12)))
print("The best plan at the usual prices:", K.argmin(usual).round(1) + 0)

# %% [markdown]
# ## Learn
#
# $R$ says which plan to start from, and which moves are small. With $\frac12 \lVert x \rVert^2$ the
# first plan is the gentlest one allowed. No formula gives the steps on this set. `explain` says
# how olcvx finds them.

# %%
days = 120
rng = np.random.default_rng(0)
prices = usual * rng.lognormal(0, 0.4, size=(days, 12))

learner = ol.RFTL(K, R)
run = ol.play(learner, prices)
print(learner.geometry.explain())

assert all(K.contains(plan) for plan in run.actions[::20])
assert run.regret <= run.bound

# %% [markdown]
# Check the best fixed plan against plain CVXPY. Then compare with a tempting rule: plan for
# yesterday's prices. It chases noise, and has no guarantee.

# %%
best = cp.Problem(cp.Minimize(prices.sum(axis=0) @ K.x), K.constraints).solve()
assert np.isclose(run.best_loss, best, rtol=1e-5)

plans = [run.actions[0], *map(K.argmin, prices[:-1])]
chasing = np.sum(prices * plans, axis=1)
bills = {"best fixed plan": best, "RFTL": run.total_loss, "yesterday's best": chasing.sum()}
for name, bill in bills.items():
    print(f"{name:>16} earns {-bill / days:5.1f} cents a day")

# %% tags=["hide-input"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.bar(hours + 1, run.best_action, 1.8, color="#DDE2E7", label="best fixed plan")
for day, color in [(2, "#E69F00"), (days, "#0072B2")]:
    left.plot(hours + 1, run.actions[day - 1], "o-", color=color, label=f"RFTL on day {day}")
left.set(xlabel="hour", ylabel="kWh bought", xticks=range(0, 25, 6))
left.spines[["top", "right"]].set_visible(False)
left.legend(frameon=False, fontsize="small")
left.set_title("The plan settles", loc="left")

behind = np.cumsum(chasing - prices @ run.best_action)
right.plot(range(1, days + 1), behind, color="#D55E00", label="yesterday's best")
ol.plot_regret(run, ax=right).set_title("Regret, in cents", loc="left")
figure.savefig("lesson_07.png")
print("Saved lesson_07.png")

# %% [markdown]
# ## When the set changes
#
# `capacity` is a CVXPY Parameter. Give it a new value, and the next plan obeys it, with nothing
# forgotten. The theorems are about one fixed $K$, so from then on there is no bound.

# %%
before = learner.predict().clip(min=0).sum()
capacity.value = 0.7 * capacity.value
after = learner.predict().clip(min=0).sum()
print(f"The plan bought {before:.1f} kWh a day, and with the smaller battery buys {after:.1f}.")
assert K.contains(learner.predict())

# %% [markdown]
# ## Exercises
#
# 1. Add two rules to `K`. At 20:00 the battery must still hold 5 kWh, in case of a blackout. And
#    from one block to the next, `x` may change by at most 3. What does each cost the best fixed
#    plan, in cents a day? Then let the battery lose a tenth of what it is charged with. That is not
#    linear in `x`: can you still write it as a convex set?
# 2. The first plan minimizes $R$. Declare an $R$ that starts from the best plan at the usual
#    prices. How much regret does it save over the first 20 days?
# 3. **Prove** that $K$ is convex, though it is only the shadow of a set of pairs `(x, stored)`: if
#    $C$ is convex, so is $\{x : (x, s) \in C \text{ for some } s\}$.
