"""How much the readers accept. docs/files.md states the same figures."""

from olcvx.errors import InputError

LIMITS = {
    "edges": 1_000_000,
    "nodes": 2_000_000,
    "trips": 10_000_000,
    "days": 100_000,
    "costs": 1_000_000_000,
    "bytes in a network file": 2**30,
    "bytes in a cost log": 2**36,
    "columns": 1_001_000,
    "characters in a line": 2**26,
}


def check_limit(path: object, count: int, what: str) -> None:
    """Refuse a file that holds more of something than its limit."""
    if count > LIMITS[what]:
        raise InputError(
            f"{path}: {count:,} {what} is past the limit of {LIMITS[what]:,}. "
            "Use a smaller area, or split a log into shorter periods."
        )
