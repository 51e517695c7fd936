"""From what was asked, and what a state remembers, to a commute and its routes."""

from collections.abc import Hashable
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from olcvx.cli import state
from olcvx.cli.inputs import Inputs, naming
from olcvx.cli.request import Request
from olcvx.cli.terminal import with_progress
from olcvx.errors import DeclarationError, InputError, warn
from olcvx.routing.files.days import When, parse_time
from olcvx.routing.files.edges import find_edge
from olcvx.routing.files.text import listing
from olcvx.routing.files.trip_tables import TripRow, read_totals, read_trip_rows
from olcvx.routing.learning.commute import Commute, Ends, Settings, Summary
from olcvx.routing.learning.commute_days import learn_log, learn_simulated, learn_totals
from olcvx.routing.paths.roads import require_two_ends
from olcvx.routing.paths.streets import Edge, NoRouteError, Route


class Answer(NamedTuple):
    """A trip's route and its estimated cost, or a note on why it has none."""

    route: Route | None = None
    cost: float | None = None
    context: str | None = None
    note: str = ""
    moment: datetime | None = None
    """When the trip was taken to start, if the readings have times."""


class Result:
    """A run whose inputs have been read. Nothing is learned or saved before `learn`.

    Attributes:
        ends: The trip that was asked for, which need not be the one that the state follows.
        places: A line for each end that was given as lat,lon.
        new: How many of the days and totals given were new. The state had learned `repeated`.
        tomorrow: The answer for `ends`, and `answers` those for the `trips` of --trips.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.places = request, list[str]()
        at = request.at and request.at.strip()
        self.at: When | None = naming("--at", parse_time, at, request.dayfirst) if at else None
        saved = state.StateFile(request.state) if request.state and request.state.exists() else None
        self.inputs = inputs = Inputs(request, saved)
        self.ends = ends = self._ends(saved)
        self.commute = commute = Commute(inputs.network, _settings(request, saved, ends))
        if saved:
            saved.resume(commute, inputs.first_map)
        elif ends and not commute.shortest(np.ones(commute.weights.size), ends):
            raise commute.streets.cut_off(commute.excused, *map(commute.streets.number, ends))
        self._avoided, self._close, self._reopen = (
            [naming(f"--{name}", find_edge, inputs.network, text) for text in texts or []]
            for name, texts in ((n, getattr(request, n)) for n in ("closed", "close", "reopen"))
        )
        if both := set(self._close) & set(self._reopen):
            raise InputError(f"--close and --reopen both name {both.pop()!r}. Give one of the two.")
        self.header, self.trips = (
            read_trip_rows(request.trips, request.dayfirst) if request.trips else ([], [])
        )
        self.new = self.repeated = 0
        self.summary, self.tomorrow, self.answers = Summary(), Answer(), list[Answer]()

    @property
    def closed(self) -> list[Edge]:
        """The closures that last, and the edges that --closed names."""
        streets = self.commute.streets
        named = [streets.edges[i] for edge in self._avoided for i in streets.matching(edge)]
        return list(dict.fromkeys([*self.commute.closed, *named]))

    def learn(self) -> None:
        """Learn and save. On an error, the state file is as it was."""
        request, inputs, commute, given = self.request, self.inputs, self.commute, 0
        if log := inputs.log:
            skips = request.missing == "skip"
            given, self.new = len(log), learn_log(commute, log, self.ends, skips, with_progress)
        elif request.days:
            given, self.new = request.days, learn_simulated(commute, request.days, with_progress)
        if request.totals:
            totals = read_totals(request.totals, commute.network, request.decimal, request.dayfirst)
            given += len(totals)
            self.new += learn_totals(commute, request.totals, totals)
        self.repeated = given - self.new
        commute.close(self._close)
        commute.reopen(self._reopen)
        if request.state and (self.new or self._close or self._reopen):
            state.save(commute, request.state, inputs.origin, inputs.reading, inputs.unit)

    def answer(self) -> None:
        """Route the trips."""
        request, known = self.request, self.commute.state
        if self.ends == self.commute.settings.ends:
            self.summary = self.commute.summary()
        asked = dict.fromkeys([request.context, *(trip.context for trip in self.trips)])
        if new := [context for context in asked if context and context not in known.contexts]:
            those = f"Those learned are {listing(list(known.contexts))}"
            those = those if known.contexts else "A log gives it in a column"
            warn(f"No reading has the context {listing(new)}, so all readings are used. {those}.")
        if known.overall.forecaster is None and (self.at or any(w.at for w in self.trips)):
            warn("No reading learned has a time of day, so the trip's time changes nothing.")
        self.answers = [self._answer_row(trip) for trip in self.trips]
        try:
            if self.ends and not self.trips:
                self.tomorrow = self._answer(self.ends, request.context, self.at)
        except NoRouteError as error:
            is_kept = request.state and request.state.exists()
            kept = f" What was learned is kept in {request.state}." if is_kept else ""
            raise NoRouteError(f"{error}{kept}") from None

    def _answer(self, ends: Ends, context: str | None, at: When | None) -> Answer:
        route, known = self.commute.route(*ends, context, self._avoided, at=at), self.commute.state
        moment = known.contexts.get(context, known.overall).moment(at)
        return Answer(route, route.cost(known.fit(context, at).mean), context, "", moment)

    def _answer_row(self, trip: TripRow) -> Answer:
        """One trip that cannot be routed does not stop the others."""
        context = trip.context or self.request.context
        try:
            if trip.fault:
                raise InputError(trip.fault)
            source, _ = self.inputs.node(trip.source, is_start=True)
            target, _ = self.inputs.node(trip.target, is_start=False)
            return self._answer((source, target), context, trip.at or self.at)
        except (InputError, DeclarationError) as error:
            return Answer(context=context, note=str(error))

    def _ends(self, saved: state.StateFile | None) -> Ends | None:
        """An end that was left out is that of the state's trip."""
        request, inputs = self.request, self.inputs
        usual: Any = ("Home", "Work") if inputs.origin == state.TOWN else (None, None)
        ends: list[Hashable] = list((saved and saved.settings.ends) or usual)
        for i, (flag, text) in enumerate([("--from", request.source), ("--to", request.target)]):
            if text:
                ends[i], metres = naming(flag, inputs.node, text, is_start=not i)
                if metres is not None:
                    self.places.append(
                        f"{flag} {text} is the node {ends[i]}, {metres:,.0f} m away."
                    )
            elif ends[i] is not None and not request.trips:
                ends[i], _ = naming(
                    f"The state's {flag}", inputs.node, str(ends[i]), is_start=not i
                )
        if ends == [None, None] and (request.state or request.trips):
            return None
        if None in ends:
            nodes = list(inputs.network)
            raise InputError(
                f"Say where the trip starts and ends, as in --from {nodes[0]!r} --to {nodes[-1]!r}."
            )
        require_two_ends(*ends)
        return ends[0], ends[1]


def _settings(request: Request, saved: state.StateFile | None, ends: Ends | None) -> Settings:
    """An option that was left out is as the state has it, or else at its default."""
    asked: dict[str, Any] = {name: getattr(request, name) for name in ("feedback", "drift", "seed")}
    asked["simulated"] = False if request.costs or request.totals else bool(request.days) or None
    given = {name: value for name, value in asked.items() if value is not None}
    settings = replace(saved.settings if saved else Settings(), **given)
    if not (saved and saved.log["days"]["day"]):
        return replace(settings, source=ends and ends[0], target=ends and ends[1])
    for now, then in zip(_phrases(settings), _phrases(saved.settings), strict=True):
        if now != then:
            raise saved.refusal(f"{then}, not {now}")
    return settings


def _phrases(settings: Settings) -> list[str]:
    return [
        f"--feedback {settings.feedback}",
        {True: "--drift", False: "--no-drift", None: "the default drift"}[settings.drift],
        "simulated days" if settings.simulated else "days from a log",
        f"--seed {settings.seed}",
    ]
