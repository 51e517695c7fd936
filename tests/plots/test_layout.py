import matplotlib.pyplot as plt
import numpy as np
import pytest

import olcvx as ol


@pytest.mark.parametrize("draw", [ol.plot_path, ol.plot_weights, ol.plot_regret])
@pytest.mark.parametrize("layout", ["new", None, "compressed"])
def test_nothing_is_cut_off(draw, layout):
    costs = np.random.default_rng(0).normal(size=(5, 2))
    run = ol.play(ol.PrimalDual(ol.ball(2), ol.euclidean, 0.7, lazy=True), costs)
    figure = draw(run, ax=None if layout == "new" else plt.subplots(layout=layout)[1]).figure
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert (drawn.min >= 0).all() and (drawn.max <= figure.get_size_inches()).all()


def test_ax_must_be_one_axes():
    with pytest.raises(ol.InputError, match="one Matplotlib Axes"):
        ol.plot_set(ol.ball(2), ax=plt.subplots(1, 2)[1])
