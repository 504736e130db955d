"""The accounts behind a strategy that reads its holdings: one for each arm and repeat, on the terms of its verdict."""

from datetime import timedelta

from tradetape.backtests import history
from tradetape.evaluation.follower import Follower
from tradetape.evaluation.panel import Panel
from tradetape.store import Log
from tradetape.store.grids import Grid
from tradetape.strategies.holdings import Portfolio


class Followers:
    def __init__(self, grid: Grid, panel: Panel) -> None:
        self._grid = grid
        self._panel = panel
        # By arm and repeat: the account, and how many of the plan's cells it has been through.
        self._lanes: dict[tuple[int, int], tuple[Follower, int]] = {}

    @classmethod
    async def of(cls, log: Log, grid: Grid) -> "Followers":
        first, last = grid.plan.moments[0], grid.plan.moments[-1]
        market = await history.read(
            log, grid.plan.members, first.day, last.day, await log.head(), dividends=grid.request.benchmark is None
        )
        start = next(number for number, hours in enumerate(market.calendar) if hours.opens_at > first.as_of)
        # Some sessions past the end, to tell bars that have ended from a gap.
        hours = [each for each in market.calendar[start:] if each.day <= last.day + timedelta(days=14)]
        last_bar = max(each.bars[-1].known_at for each in market.listings if each.bars)
        hours = [each for each in hours if each.closes_at <= last_bar] or hours[:1]
        return cls(grid, Panel.of(market.calendar[start - 1], hours, [each for each in market.listings if each.bars]))

    def new(self) -> Follower:
        return Follower(self._panel, self._grid.plan.options)

    def portfolio(self, number: int, days: int) -> Portfolio:
        """What a cell's account holds at its instant. Every earlier date of its arm and repeat must have ended."""
        plan, cell = self._grid.plan, self._grid.plan.cells[number]
        follower, done = self._lanes.get((cell.arm, cell.repeat)) or (self.new(), 0)
        while (earlier := plan.cells[done]).moment < cell.moment:
            if (earlier.arm, earlier.repeat) == (cell.arm, cell.repeat):
                follower.follow(plan.moments[earlier.moment].as_of, self._grid.cells.ended[done].decisions)
            done += 1
        self._lanes[cell.arm, cell.repeat] = follower, done
        return follower.portfolio(plan.moments[cell.moment].as_of, days)
