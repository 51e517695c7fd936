"""Figures from a run. Matplotlib is imported when the first one is drawn."""

from olcvx.plots.regret import plot_regret

__all__ = ["plot_regret"]
