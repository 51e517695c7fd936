"""A learner's state as a file of plain data. docs/running.md gives the format."""

from olcvx.storage.state import Stateful, is_ours, load, read_notes, save
from olcvx.storage.values import storable

__all__ = ["Stateful", "is_ours", "load", "read_notes", "save", "storable"]
