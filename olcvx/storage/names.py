"""The names in a state file, and what the code calls the same things.

A stored name never changes. To rename a class or a field in the code, add its row here. A name
with no row is the same in both places.
"""

# What every learner keeps in its `Book`.
BOOKKEEPING = {
    "rounds": "rounds",
    "played": "played",
    "stale": "is_stale",
    "labels": "labels",
    "tickets": "tickets",
    "discrete_draws": "draws",
}

# The fields of a learner's state, by a class that it derives from. None marks a field that is
# read and dropped.
FIELDS: dict[str, dict[str, str | None]] = {
    "AdaGrad": {"cost": "total", "bowl": "quadratic"},
    "OnlineNewtonStep": {"pull": "ridge", "bend": "hessian"},
    "Switching": {"lag": "stability", "stability": None, "last": "held"},
}

# Fields that the code now keeps in an attribute of the learner.
ATTRIBUTES: dict[str, dict[str, str]] = {"Switching": {"inner": "inner"}}

# The classes of values, by their stored names.
CLASSES: dict[str, str] = {"Bowl": "QuadraticSum"}

# Learners of formats 1 and 2 that are now options of another.
MERGED = {"OptimisticRFTL": ("RFTL", {"hints": True}), "PenalizedRFTL": ("RFTL", {})}
# Parts of a declaration that those formats may have left out.
UNDECLARED_BEFORE_3 = ("hints", "the prior", "the budget")
# Options that they kept among the attributes, by a class that the learner derives from.
OPTIONS_BEFORE_3: dict[str, dict[str, None]] = {
    "Regularized": dict.fromkeys(["forgetting", "_scale", "_hints", "_penalty", "lazy"]),
    "AdaGrad": dict.fromkeys(["_eta"]),
    "OnlineNewtonStep": dict.fromkeys(["_beta", "_epsilon", "_shrink"]),
    "Budgeted": dict.fromkeys(["comparator_name"]),
}


def stored_class(kind: type) -> str:
    return next((old for old, new in CLASSES.items() if new == kind.__name__), kind.__name__)


def rows_for(kind: type, table: dict[str, dict]) -> dict:
    """The rows of a table that apply to a class."""
    return {k: v for base in kind.__mro__[::-1] for k, v in table.get(base.__name__, {}).items()}
