import numpy as np
import pytest

import olcvx as ol

COSTS = np.random.default_rng(0).random((20, 3))


def test_every_figure_of_the_rftl_proof_by_hand():
    # The actions are 0, −0.5, −1, −1, and the next would be −1.
    audit = ol.play(ol.RFTL(ol.box(-1, 2), ol.euclidean, eta=0.5), [1, 1, 1, 1]).audit()
    values = {step.name: step.value for step in audit.steps}
    assert list(values.values()) == pytest.approx([1.5, 1.5, 1.5, 2, 5, 8], abs=1e-4)
    assert list(values)[3] == "stability lemma"
    assert (audit.regret, audit.stability, audit.diameter) == pytest.approx((1.5, 1, 1), abs=1e-4)
    assert [step.slack for step in audit.steps[1:]] == pytest.approx([0, 0, 0.5, 3, 3], abs=1e-4)
    np.testing.assert_allclose(audit.by_round["slack"], [0.5, 0.5, 1, 1], atol=1e-4)


def test_the_primal_dual_proof_has_its_own_terms():
    audit = ol.play(ol.GradientDescent(ol.box(-1, 2), eta=0.5), [1, 1, 1, 1]).audit()
    assert [step.value for step in audit.steps] == pytest.approx([1.5, 1.5, 1.5, 2, 5], abs=1e-4)
    assert "B(u‖x_1)" in repr(audit) and "σ" in repr(audit)


def test_ftl_shows_be_the_leader():
    audit = ol.play(ol.FTL(ol.box(-1, 1)), [0.5, -1, 1]).audit()
    assert audit.steps[-1].name == "be the leader"
    assert audit.bound == pytest.approx(4.5)


def test_an_unknown_constant_leaves_the_theorem_open_and_says_what_to_supply():
    run = ol.play(ol.RFTL(ol.simplex(3), ol.log_barrier, eta=0.5), COSTS)
    assert run.audit().bound is None and "Supply D" in repr(run.audit())
    u = np.array([0.2, 0.3, 0.5])
    audit = run.audit(against=u, D=5)
    assert audit.regret == pytest.approx(run.regret_against(u))
    assert audit.holds and audit.bound > 0 and "supplied" in repr(audit)


@pytest.mark.parametrize(
    "make",
    [
        lambda K: ol.RFTL(K, ol.entropy, 0.3, hints="last"),
        lambda K: ol.RFTL(K, ol.entropy, penalty=ol.euclidean),
        ol.AdaGrad,
    ],
)
def test_a_variant_gets_its_own_bound_and_no_textbook_theorem(make):
    run = ol.play(make(ol.simplex(3)), COSTS)
    assert len(run.audit().steps) == 2
    assert run.audit().bound == pytest.approx(run.bound)


def test_a_run_with_no_bound_says_so():
    audit = ol.play(ol.RFTL(ol.simplex(3), ol.entropy, forgetting=0.9), COSTS).audit()
    assert audit.bound is None and "No bound is proved" in repr(audit)


def test_the_tables_fit_a_terminal_and_escape_their_text():
    audit = ol.play(ol.RFTL(ol.simplex(3), ol.log_barrier, eta=0.5), COSTS).audit()
    for shown in (audit, audit.constants):
        assert max(map(len, repr(shown).splitlines())) <= 100
        assert "<table>" in shown._repr_html_()
    assert "(x<sub>t</sub> − x<sub>t+1</sub>)" in audit._repr_html_()
    audit.title = "<script>"
    assert "<script>" not in audit._repr_html_()


def test_nonsense_is_refused():
    K = ol.simplex(3)
    run, grid = ol.play(ol.FTL(K), COSTS), ol.play(ol.Discretized(K, 0.5), COSTS)
    for call, cause in [
        (lambda: run.audit(against=[1, 1, 1]), "outside K"),
        (lambda: run.audit(D=1), "does not use D"),
        (lambda: grid.audit(against=[0.1, 0.1, 0.8]), "grid points"),
        (lambda: ol.bounds.audit(ol.FTL(K)), "Run"),
        (ol.play(ol.FTL(K), COSTS, keep=False).audit, "keep"),
        (ol.play(ol.GradientDescent(ol.ActionSet(K.x)), COSTS).audit, "against=u"),
    ]:
        with pytest.raises(ol.OlcvxError, match=cause):
            call()
