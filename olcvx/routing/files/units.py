"""What a column measures, and in which unit, as far as its header says."""

import re
from typing import NamedTuple

# Each unit in seconds, metres, or metres a second.
TIMES = dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0) | {"ms": 1e-3}
TIMES |= dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0)
TIMES |= dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0)
LENGTHS = dict.fromkeys(["m", "metre", "metres", "meter", "meters"], 1.0)
LENGTHS |= dict.fromkeys(["km", "kilometre", "kilometres", "kilometer", "kilometers"], 1000.0)
LENGTHS |= dict.fromkeys(["mi", "mile", "miles"], 1609.344)
LENGTHS |= dict.fromkeys(["ft", "foot", "feet"], 0.3048)
SPEEDS = dict.fromkeys(["kph", "kmh", "kmph"], 1 / 3.6) | {"mph": 0.44704, "mps": 1, "fps": 0.3048}

_SPEED = re.compile("speed|veloci|vitesse|geschwindigkeit|snelheid|^spd$")
_TIME_WORDS = {"time", "traveltime", "tt", "duration", "delay", "minutes", "seconds"}


class Measure(NamedTuple):
    """An attribute of the edges, with its unit in seconds, metres, or metres a second."""

    name: str
    unit: float | None = None
    is_speed: bool = False


def _words(header: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).casefold())


def unit_of(header: str, units: dict[str, float]) -> float | None:
    """The last of these units that a header names."""
    words = [word for word in _words(header) if word != "per"]
    if units is SPEEDS and len(words) > 1 and words[-2] in LENGTHS and words[-1] in TIMES:
        return LENGTHS[words[-2]] / TIMES[words[-1]]
    return next((units[word] for word in reversed(words) if word in units), None)


def says_speed(header: str) -> bool:
    """Whether a header is one such as `avg_speed`, `mph` or `Value (km/h)`."""
    words = _words(header)
    is_named = any(map(_SPEED.search, words)) and _TIME_WORDS.isdisjoint(words)
    return is_named or unit_of(header, SPEEDS) is not None


def measure(name: str, header: str, *, is_speed: bool = False) -> Measure:
    """A column of speeds or of times."""
    is_speed = is_speed or says_speed(header)
    return Measure(name, unit_of(header, SPEEDS if is_speed else TIMES), is_speed)


def in_seconds(length: Measure, speed: Measure) -> float | None:
    """How many seconds one unit of length takes at one unit of speed, if both are known."""
    return length.unit / speed.unit if length.unit and speed.unit else None
