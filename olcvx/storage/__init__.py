"""A learner's state as a file of plain data. docs/running.md gives the format."""

from olcvx.storage.state import Stateful, load, save
from olcvx.storage.values import storable

__all__ = ["Stateful", "load", "save", "storable"]
