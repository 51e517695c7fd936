"""What `olcvx route` prints."""

import csv
import json
import math
import sys
from pathlib import Path

from olcvx.cli import demo
from olcvx.cli.outputs import trip_rows
from olcvx.cli.result import Result
from olcvx.cli.spelling import spell, streets_of
from olcvx.cli.terminal import print_table, printable, tell
from olcvx.errors import warn
from olcvx.routing.files.days import day_key, day_order
from olcvx.routing.files.text import listing

_MOST_CLOSURES_NAMED = 10


def show(result: Result) -> None:
    request = result.request
    if failed := [i for i, answer in enumerate(result.answers) if answer.route is None]:
        count, first = f"{len(failed):,} of {len(result.trips):,} trips", failed[0]
        place, note = result.trips[first].place, result.answers[first].note
        warn(f"{count} have no route. The first is on {place}: {note}")
    if not (request.json or (request.trips and not request.out)):
        _print_report(result)
        return
    notes = result.places + [_days(result)] * bool(
        result.commute.settings.simulated or result.repeated
    )
    if request.json:
        notes += [_verdict(result)] * (result.summary.bound is None)
        _print_json(result)
    else:
        notes.append(_closures(result))
        rows = ([printable("" if c is None else c) for c in row] for row in trip_rows(result))
        csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
    for note in filter(None, notes):
        tell(note)


def _print_json(result: Result) -> None:
    summary, tomorrow = result.summary, result.tomorrow
    totals = {
        "rounds": len(result.commute.entries),
        "expected_cost": summary.expected,
        "driven_cost": summary.driven,
        "best_route": summary.best_route and summary.best_route.nodes,
        "best_cost": summary.best_fixed,
        "regret": summary.regret,
        "bound": summary.bound,
        "tomorrow": tomorrow.route and tomorrow.route.nodes,
        "tomorrow_cost": tomorrow.cost,
        "closed": result.closed,
    }
    print(json.dumps(totals, allow_nan=False))


def _print_report(result: Result) -> None:
    network, trip, summary = result.commute.network, result.commute.settings, result.summary
    weight, edges = network.graph["weight"], network.number_of_edges()
    _line(
        f"Network: {Path(result.inputs.origin).name}, {len(network):,} nodes, "
        f"{edges:,} edge{'s' * (edges > 1)}"
        + (f", weight {weight}" if weight else "")
        + (
            f", in {parts:,} part{'s' * (parts > 1)}"
            if (parts := network.graph.get("parts"))
            else ""
        )
    )
    for line in result.places:
        _line(line)
    if result.ends and not result.trips:
        mode = ", seeing only the edges driven" * (trip.feedback == "route")
        when = f", in the context {context}" if (context := result.tomorrow.context) else ""
        drift = ", with drift" * bool(trip.drift)
        _line(f"Trip: from {result.ends[0]} to {result.ends[1]}{when}{mode}{drift}")
    _line(_days(result))
    if summary.days:
        _print_totals(result)
    if result.commute.entries and (result.ends or result.trips):
        print()
        _line(_verdict(result))
    if result.request.is_demo and summary.bound is not None:
        demo.show(result.commute)
    print()
    _line(_closures(result))
    route, cost, *_ = result.tomorrow
    if route is None or cost is None:
        routed = sum(answer.route is not None for answer in result.answers)
        _line(f"Trips routed: {routed:,}" if result.trips else "For a route, give --from and --to.")
        return
    _line(f"Estimated cost: {_number(cost, cost)} {result.inputs.unit or ''}".rstrip())
    if best := summary.best_route:
        _line(f"Best fixed route: {'as below' if best == route else spell(network, best.edges)}")
    _line(f"{_when(result)}: {spell(network, route.edges)}")
    if streets := streets_of(network, route):
        _line(f"Via: {', '.join(streets)}")


def _when(result: Result) -> str:
    moment, forecaster = result.tomorrow.moment, result.commute.state.overall.forecaster
    if not (moment and forecaster and (forecaster.has_clock or result.at)):
        return "Tomorrow"
    if not forecaster.has_clock:
        return f"On {moment:%a %Y-%m-%d}"
    return f"At {moment:%H:%M}" + (f" on {moment:%a %Y-%m-%d}" if forecaster.latest else "")


def _line(text: str) -> None:
    if text:
        print(printable(text))


def _days(result: Result) -> str:
    trip, days = result.commute.settings, {day for day, _ in result.commute.entries}
    if not days:
        return "Days: none yet, so the route rests on the network's weights"
    text = f"Days: {len(days):,}, of simulated traffic with seed {trip.seed}"
    if not trip.simulated:
        first, last = min(days, key=day_order), max(days, key=day_order)
        dates = len(result.commute.dates)
        times = f", with {len(days):,} times" * (len(days) > dates)
        text = f"Days: {dates:,}{times}, from {day_key(first)} to {day_key(last)}"
    if contexts := list(result.commute.state.contexts):
        text += f", in the context{'s' * (len(contexts) > 1)} {listing(contexts)}"
    if result.repeated:
        return f"{text} ({result.new:,} new; {result.repeated:,} already learned and skipped)"
    is_all = result.new == 0 or result.new >= len(result.commute.entries)
    return text if is_all else f"{text} ({result.new:,} new)"


def _closures(result: Result) -> str:
    closed, network = result.closed, result.commute.network
    names = [spell(network, [edge], "->") for edge in closed[:_MOST_CLOSURES_NAMED]]
    more = f" and {len(closed) - len(names):,} more" if len(closed) > len(names) else ""
    return f"Closed: {', '.join(names)}{more}" if closed else ""


def _verdict(result: Result) -> str:
    summary, own = result.summary, result.commute.settings.ends
    if not result.commute.entries:
        return ""
    if own is None or result.ends != own:
        follows = f"the one from {own[0]} to {own[1]}" if own else "none"
        return f"No bound is proved: that is for the trip that a state follows, here {follows}."
    if summary.regret is None:
        entries = result.commute.entries.values()
        day = next((entry.day for entry in entries if entry.expected is None), None)
        gap = "a reading came late" if day is None else f"day {day_key(day)} gives only some"
        return f"Regret is unknown, and no bound is proved: they need every edge's cost, and {gap}."
    day = (summary.driven or 0) / summary.days
    regret = f"Regret {_number(summary.regret, day)}"
    if summary.bound is None:
        return f"{regret}. No bound is proved in this mode."
    return f"{regret}, within its proved bound of {_number(summary.bound, day)}."


def _number(value: float, day: float) -> str:
    """To four digits of a day's cost, whatever its unit."""
    return f"{value:z,.{min(max(3 - math.floor(math.log10(abs(day) or 1)), 0), 15)}f}"


def _print_totals(result: Result) -> None:
    summary, days = result.summary, result.summary.days
    each = "trip" if len(result.commute.entries) > len(result.commute.dates) else "day"
    rows = {
        "Learner, expected": summary.expected,
        "Learner, as driven": summary.driven,
        "Follow the leader (FTL)": summary.leader,
        "Trust the last reading": summary.last_reading,
        "Best fixed route": summary.best_fixed,
        f"Best route of each {each}": summary.shortest,
    }
    best, lines = summary.best_fixed, []
    for name, total in rows.items():
        if total is not None:
            figures = [total, total / days] + ([] if best is None else [total - best])
            lines.append([name, *(_number(one, (summary.driven or 0) / days) for one in figures)])
    print()
    print_table(["", "Total cost", f"Per {each}"] + ["Regret"] * (best is not None), lines)
    if idle := len(result.commute.entries) - days:
        print(f"Left out: {idle:,} {each}{'s' * (idle > 1)} with no route, or no cost for it.")
