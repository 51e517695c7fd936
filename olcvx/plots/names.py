"""Names for the entries of an action."""

from collections.abc import Iterable
from typing import Any

from olcvx.plots.style import shortened
from olcvx.running.run import Run
from olcvx.running.run_views import entry_names
from olcvx.sets.action_set import ActionSet

_LONGEST = 40


def names_of(owner: Run | ActionSet, positions: Iterable[Any]) -> list[str]:
    """What to call these entries of the flat action: x[2], a column of the losses, or an edge."""
    K, labels = (
        (owner.K, owner.record.end.protocol.labels) if isinstance(owner, Run) else (owner, None)
    )
    names = entry_names(K, labels)
    write = str if K.entry_names is None else _edge
    return [shortened(write(names[i]), _LONGEST) for i in positions]


def _edge(edge: tuple[Any, ...]) -> str:
    tail, head, *key = edge
    return f"{tail} → {head}" + "".join(f" ({k})" for k in key if k)
