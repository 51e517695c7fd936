"""Recognize a CVXPY loss that is a quadratic, so that a sum can keep it as a summary."""

import numpy as np

from olcvx.layout import Layout
from olcvx.loss_sum import DENSE_LIMIT, LossSum
from olcvx.losses import ExpressionLoss, Linear, Loss, Squared
from olcvx.solvers.reader import read_terms


def condensed(total: LossSum, layout: Layout) -> LossSum:
    """The same sum, with each quadratic expression that it keeps entered as a sum of squares."""
    others = total.others
    if not any(isinstance(loss, ExpressionLoss) for loss in others):
        return total
    total = total.without_others()
    for loss in others:
        total = summarized(total, loss, layout)
    return total


def summarized(total: LossSum, loss: Loss, layout: Layout) -> LossSum:
    """`total.plus(loss)`, with a quadratic expression entered as a sum of squares."""
    if not (isinstance(loss, ExpressionLoss) and loss.term.has_quadratic_term()):
        return total.plus(loss)
    terms = read_terms(layout, loss.term)
    if not terms.is_quadratic or terms.zeros:
        return total.plus(loss)
    if terms.coupling is None and terms.diagonal.min() == terms.diagonal.max() > 0:
        centre = -terms.linear / terms.diagonal
        total = total.plus_distance(centre, float(terms.diagonal[0]) / 2)
        return total.plus(Linear(0 * centre, loss.value(centre)))
    if layout.size > DENSE_LIMIT:
        return total.plus(loss)
    # At a unit diagonal, an entry with small units is not lost to rounding beside a large one.
    units = np.sqrt(np.where(terms.diagonal > 0, terms.diagonal, 1))
    values, vectors = np.linalg.eigh(terms.hessian().toarray() / np.outer(units, units))
    curved = values > 1e-12 * values.max()
    lengths, axes = np.sqrt(values[curved] / 2), vectors.T[curved]
    rows, targets = lengths[:, None] * axes * units, axes @ (terms.linear / units) / (-2 * lengths)
    for row, target in zip(rows, targets, strict=True):
        total = total.plus(Squared(row, target))
    rest = terms.linear + 2 * targets @ rows
    rest[np.abs(rest) <= 1e-12 * np.abs(terms.linear)] = 0  # or an unbounded K has no best point
    return total.plus(Linear(rest, terms.constant - float(targets @ targets)))
