"""Figures from a run. Matplotlib is imported when the first one is drawn."""

from olcvx.plots.animation import Animation, animate
from olcvx.plots.flat import plot_path, plot_projection, plot_set
from olcvx.plots.regret import plot_regret
from olcvx.plots.weights import plot_weights

__all__ = [
    "Animation",
    "animate",
    "plot_path",
    "plot_projection",
    "plot_regret",
    "plot_set",
    "plot_weights",
]
