"""RFTL beside FTL, on a set of your own and three kinds of simulated costs.

FTL does well while the best action holds still, and fails when it keeps changing. RFTL has no
such bad case. Run it with `python examples/rftl_beside_ftl.py`; it saves rftl_beside_ftl.png.
"""

import cvxpy as cp
import matplotlib.pyplot as plt

import olcvx as ol

x = cp.Variable(5)
K = ol.ActionSet(x, [x >= 0, cp.sum(x) == 1, x[0] + x[1] <= 0.4])
R = -cp.sum(cp.entr(x))

adversaries = {
    "Independent costs": ol.adversaries.iid(lambda rng: rng.normal([0, 1, 1, 2, 2], 2), seed=0),
    "Alternating costs": ol.adversaries.ftl_trap(K),
    "Costs that chase the action": ol.adversaries.adaptive(K),
}

figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
print(f"{'':28}{'FTL':>8}{'RFTL':>8}{'its bound':>11}")
for ax, (name, adversary) in zip(axes, adversaries.items(), strict=True):
    ftl = ol.play(ol.FTL(K), adversary, rounds=300)
    rftl = ol.play(ol.RFTL(K, R), adversary, rounds=300)
    print(f"{name:28}{ftl.regret:8.1f}{rftl.regret:8.1f}{rftl.bound:11.1f}")
    ol.plot_regret([ftl, rftl], ax=ax).set_title(name, loc="left")

figure.savefig("rftl_beside_ftl.png")
print("These are regrets after 300 rounds. Saved rftl_beside_ftl.png")
