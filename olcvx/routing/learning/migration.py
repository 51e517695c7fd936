"""What earlier releases stored, as today's `Knowledge`. The keys here are those formats' own."""

from typing import Any

import numpy as np

from olcvx._util.arrays import Array
from olcvx.routing.files.days import day_order
from olcvx.routing.learning.estimates import FORGETTING, Estimates
from olcvx.routing.learning.following import FlowChoice, Standing
from olcvx.routing.learning.knowledge import Knowledge, Trip

Stored = dict[str, Any]


def navigator(fields: Stored, notes: Any, names: list[Any]) -> tuple[Knowledge, Any, Any]:
    """The knowledge, the log and the notes of a navigator of fields 1, with these edges."""
    overall, followed = Estimates(**fields["overall"]), {}
    for trip, stored in fields["followed"].items():
        own = {key: value for key, value in stored.items() if key != "seed"}
        followed[Trip(*trip)] = Standing(**own)
    known = Knowledge.blank(
        None, fields["closed"], fields["seed"], overall.errors.size > 1
    )._replace(
        overall=overall,
        contexts={context: Estimates(**own) for context, own in fields["contexts"].items()},
        new=fields["new"],
        followed=followed,
        asked=tuple(Trip(*trip) for trip in fields["asked"]),
    )
    if not (isinstance(notes, dict) and "commute" in notes and "reported" in notes):
        return known, None, notes
    edges = (tuple(map(str, edge)) for edge in zip(*notes["edges"], strict=True))
    reported = dict(zip(edges, notes.pop("reported"), strict=True))
    return known._replace(reported=np.array([reported[name] for name in names])), notes, None


def router(stored: Stored, blank: Knowledge, trip: Trip) -> Knowledge:
    """What a router of format 1 or 2 knew. `blank` is what it knows before any day."""
    rounds = stored["rounds"] - len(stored.get("tickets", ()))
    learned = (_format_1 if stored["experience"] else _format_2)(stored, rounds)
    followed = {}
    if isinstance(learned, Standing):
        followed, kept = {trip: learned}, FORGETTING[: len(learned.totals), None]
        paid = learned.totals - kept**rounds * learned.prior
        seen = np.ones_like(paid) * (kept ** np.arange(rounds)).sum(axis=1, keepdims=True)
        learned = Estimates(paid, seen, np.zeros(kept.size))
    overall, shut = learned._replace(trust=blank.overall.trust), stored.get("shut")
    return blank._replace(
        seed=stored["seed"],
        drift=overall.errors.size > 1,
        level=overall.level(blank.guess),
        overall=overall,
        closed=blank.closed if shut is None else shut,
        reported=np.full(blank.guess.size, float(stored.get("reported", rounds))),
        followed=followed,
    )


def _format_1(stored: Stored, rounds: int) -> Standing | Estimates:
    past = stored["experience"]
    memories, unit = past["memories"], past["unit"] or 1.0
    if memories[0]["trips"] is not None:
        # The second memory, of 256 days, has no counterpart. The first holds its readings too.
        trips = [memory["trips"] for memory in memories[:1] + memories[2:]]
        paid, seen = (np.array([one[key] for one in trips]) for key in ("paid", "visits"))
        return Estimates(paid, seen, np.zeros(len(trips)), rounds, float(rounds))
    totals = np.array([memory["measured"] + unit * memory["assumed"] for memory in memories])
    prior, vote = unit * memories[0]["assumed"], past["vote"] or {"behind": None, "weight": 0.0}
    standing = Standing(totals, prior, past["weight"], stored["stability"], rounds, past["unit"])
    return standing._replace(votes=vote["behind"], vote_weight=vote["weight"])


def _format_2(stored: Stored, rounds: int) -> Standing | Estimates:
    inner = stored["inner"]
    first, *_ = members = inner.get("members", [inner])
    if first["estimates"] is not None:
        return Estimates(**first["estimates"])
    parts = stored["stability"], first["stability"]
    totals, stability = (
        np.array([one["total"] for one in members]),
        None if None in parts else sum(parts),
    )
    standing = Standing(totals, first["prior"], first["weight"], stability, rounds, first["unit"])
    top = inner.get("top", {"total": None, "weight": 0.0})
    return standing._replace(votes=top["total"], vote_weight=top["weight"])


def deferred_choice(stored: Stored, ticket: int) -> FlowChoice:
    """What the flow of a deferred day was made of, in a router of format 2."""
    inner = stored["inner"]
    day = inner["tickets"][ticket]
    if "top" in inner:
        return FlowChoice(day["note"][0], inner["top"]["tickets"][ticket]["action"])
    return FlowChoice(day["action"][None], np.ones(1))


def commute(notes: Stored, edges: list[Any], known: Knowledge) -> tuple[Knowledge, Stored]:
    """Commute notes 1 as a log, and the knowledge with the closures that they record."""
    days, size = notes["days"], len(edges)
    last: Array = np.full(size, np.nan) if notes["last"] is None else notes["last"]
    digests = {
        day: digest for day, digest in zip(days["day"], days["digest"], strict=True) if digest
    }
    batches = {
        "day": list(digests),
        "digest": list(digests.values()),
        "size": [size] * len(digests),
    }
    log = notes | {"edges": list(zip(*edges, strict=True)), "batches": batches, "last": last}
    latest = max(map(day_order, days["day"]), default=-np.inf)
    return known._replace(
        closed=last == np.inf, reported=np.where(np.isnan(last), -np.inf, latest)
    ), log
