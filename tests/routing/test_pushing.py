import networkx as nx
import numpy as np
import pytest
from scipy.special import softmax

import olcvx as ol


def random_dag(rng, n=9):
    G = nx.MultiDiGraph([(i, i + 1) for i in range(n - 1)] + [(3, "dead end"), ("stray", 4)])
    G.add_edges_from((i, j) for i in range(n) for j in range(i + 1, n) if rng.random() < 0.4)
    K = ol.PathPolytope(G, 0, n - 1)
    routes = nx.all_simple_edge_paths(G, 0, n - 1)
    return K, np.array([[edge in route for edge in K.edges] for route in routes])


@pytest.mark.parametrize("kind", [ol.RFTL, ol.PrimalDual])
@pytest.mark.parametrize("eta", [0.01, 1, 100])
def test_path_entropy_is_weighted_majority_over_the_routes(kind, eta):
    rng = np.random.default_rng(0)
    K, uses = random_dag(rng)
    costs = rng.normal(size=(40, len(K.edges)))
    run = ol.play(kind(K, 2 * K.path_entropy(), 2 * eta), costs)
    majority = softmax(-eta * (costs.cumsum(axis=0) - costs) @ uses.T, axis=1)
    np.testing.assert_allclose(run.actions, majority @ uses, atol=1e-10)
    assert run.regret <= run.bound


def test_it_matches_the_conic_solver_and_leaves_other_declarations_to_it():
    rng = np.random.default_rng(1)
    K, _ = random_dag(rng)
    R, cost = K.path_entropy(), rng.random(len(K.edges))
    capped = K.where(K.x[0] <= 0.1)
    for space, term, is_exact in [(K, R, True), (K, R + K.x[0], False), (capped, R, False)]:
        geometry, plain = ol.Geometry(space, term), ol.Geometry(space, term, "CLARABEL")
        np.testing.assert_allclose(geometry.argmin(cost), plain.argmin(cost), atol=1e-5)
        assert ("weight pushing" in geometry.explain()) == is_exact


def test_a_router_goes_round_a_closed_road():
    K, uses = random_dag(np.random.default_rng(2))
    flow = ol.Router.over(K, K.path_entropy(), eta=1).predict(closed=[K.edges[0]])
    np.testing.assert_allclose(flow, uses[~uses[:, 0]].mean(axis=0), atol=1e-10)
