"""Names for the entries of an action."""

import numpy as np

from olcvx.sets import ActionSet


def entry_name(K: ActionSet, position: int) -> str:
    """What the user would call this entry of the flat action: x[2], stock[0, 1], or an edge."""
    layout = K.layout
    if (edges := getattr(K, "edges", None)) is not None:
        tail, head, *key = edges[position]
        return f"{tail} → {head}" + "".join(f" ({k})" for k in key if k)
    which = next(i for i, part in enumerate(layout.slices) if position < part.stop)
    variable = layout.variables[which]
    if layout.names is not None:
        name = str(layout.names[which])
    else:
        is_unnamed = variable.name().removeprefix("var").isdigit()
        name = "x" if is_unnamed else variable.name()
    index = np.unravel_index(position - layout.slices[which].start, variable.shape)
    return f"{name}[{', '.join(map(str, index))}]" if index else name
