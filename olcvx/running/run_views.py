"""A run as a few lines of text, as HTML, and as a DataFrame."""

from html import escape
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from olcvx.errors import OlcvxError, UnboundedError
from olcvx.losses import Labels
from olcvx.sets.action_set import ActionSet

if TYPE_CHECKING:
    import pandas as pd

    from olcvx.running.run import Run

_SHOWN_ENTRIES = 6


def text(run: "Run") -> str:
    return "\n".join([_title(run), *(f"  {name:<12} {value}" for name, value in _facts(run))])


def html(run: "Run") -> str:
    cell = '<td style="text-align:left">{}</td>'.format
    rows = "".join(f"<tr><th>{name}</th>{cell(escape(value))}</tr>" for name, value in _facts(run))
    title = f"<b>{escape(_title(run))}</b>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{title}<table>{rows}</table></div>'


def frame(run: "Run") -> "pd.DataFrame":
    import pandas as pd

    record, rounds = run.record, run.curve_rounds
    if record.keep:  # a part of a run keeps its place in the whole
        rounds = np.array(record.numbers) - record.start.rounds
    index = pd.Index(rounds, name="round")
    given = record.index
    if isinstance(given, list):
        # One name for every round is that of a column, such as "cost".
        is_index = len(given) >= rounds[-1] and (len(given) == 1 or len(set(given)) > 1)
        given = pd.Index(given) if is_index else None
    if given is not None:
        index = given[rounds[0] - 1 : rounds[-1]]
        index = index if len(index) == len(rounds) else given[rounds - 1]
    curves: dict[str, Any] = {"loss": record.paid} if record.keep else {}
    try:
        bound = run.bound_curve
        curves |= {"regret": run.regret_curve, "bound": np.nan if bound is None else bound}
    except UnboundedError:
        curves |= {"regret": np.nan, "bound": np.nan}
    if not record.keep:
        return pd.DataFrame(curves, index=index)
    names = entry_names(run.K, run.record.end.protocol.labels)
    columns = pd.Index(names, tupleize_cols=False)
    table = pd.DataFrame(np.array(record.actions), index=index, columns=columns, copy=False)
    for name, curve in curves.items():
        table[f"{name} (run)" if name in names else name] = curve
    return table


def entry_names(K: ActionSet, labels: Labels | None) -> list[Any]:
    """A name for each entry of the flat action: its label or edge, or else one like x[0]."""
    layout = K.layout
    if K.entry_names is not None:
        return list(K.entry_names)
    names: list[Any] = []
    for key, shape in zip(layout.names or [None], layout.shapes, strict=True):
        axes = labels.axes.get(key) if labels else None
        if axes and key is None:
            names += axes[0] if len(axes) == 1 else product(*axes)
            continue
        stem = "x" if key is None else key
        places = product(*(axes or map(range, shape)))
        names += [f"{stem}[{', '.join(map(str, place))}]" if place else stem for place in places]
    return names


def _title(run: "Run") -> str:
    return f"{type(run.learner).__name__} over {run.rounds:,} round{'s' * (run.rounds != 1)}"


def _facts(run: "Run") -> list[tuple[str, str]]:
    facts = [("total loss", _number(run.total_loss))]
    try:
        # Below this, a figure is the solver's noise.
        noise = 1e-9 * run.record.totals.volume
        return [
            ("total loss", _number(run.total_loss, noise)),
            ("best loss", _number(run.best_loss, noise)),
            ("regret", f"{_number(run.regret, noise)}, against {run.comparator}"),
            ("bound", "none is proved" if run.bound is None else _number(run.bound, noise)),
            ("best action", _best_action(run)),
        ]
    except OlcvxError as error:
        return [*facts, ("regret", f"unknown. {error}")]


def _best_action(run: "Run") -> str:
    best, layout = run.K.layout.flatten(run.best_action), run.K.layout
    noise = 1e-6 * np.abs(best).max()
    is_plain = (
        run.record.end.protocol.labels is None
        and layout.names is None
        and run.K.entry_names is None
    )
    if is_plain and best.size <= _SHOWN_ENTRIES and len(layout.shapes[0]) <= 1:
        entries = ", ".join(_number(entry, noise, 4) for entry in best)
        return f"[{entries}]" if layout.shapes[0] else entries
    used = np.flatnonzero(np.abs(best) > noise)
    largest = np.argsort(-np.abs(best[used]).astype(np.float32), kind="stable")[:_SHOWN_ENTRIES]
    names = entry_names(run.K, run.record.end.protocol.labels)
    parts = [
        f"{_one_line(names[i])} = {_number(best[i], noise, 4)}" for i in np.sort(used[largest])
    ]
    if used.size > _SHOWN_ENTRIES:
        parts.append(f"and {used.size - _SHOWN_ENTRIES:,} more that are not 0")
    elif used.size < best.size:
        parts.append("the rest 0" if used.size else "0 everywhere")
    return ", ".join(parts)


def _one_line(name: Any) -> str:
    return str(name) if str(name).isprintable() else repr(name)


def _number(value: float, noise: float = 0.0, digits: int = 6) -> str:
    if abs(value) <= noise < np.inf:
        return "0"
    return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.{digits}g}"
