"""`tradetape events`, `verify` and `rebuild`."""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from tradetape.events import Recorded
from tradetape_services.cli.connect import connect
from tradetape_services.cli.output import Json, one_line, show, show_json

events = App(name="events")

RECENT_EVENTS = 20
BODY_CHARS = 100


@events.command
def tail(
    *,
    after: int | None = None,
    run: str | None = None,
    follow: Annotated[bool, Parameter(negative="--no-follow")] = True,
    json: Json = False,
) -> None:
    """Print the newest events, then each new one as it commits.

    Args:
        after: Start after this position; 0 is the whole log.
        run: Print one run's events instead, from its first until it has settled.
        follow: With --no-follow, stop at the end of the log.
    """
    with connect() as api:
        start = -RECENT_EVENTS if after is None else after
        for each in api.follow(run) if run else api.events(start, follow=follow):
            if not isinstance(each, Recorded):
                continue
            if json:
                show_json(each)
            else:
                body = one_line(bytes(each.body).decode())[:BODY_CHARS]
                show(f"{each.position:>7}  {each.recorded_at:%F %T}Z  {each.type:<18} {each.stream:<28} {body}")
                sys.stdout.flush()


def verify(*, through: int | None = None, json: Json = False) -> int:
    """
    Args:
        through: Stop at this position, to compare the digest with one that you kept.
    """
    with connect() as api:
        result = api.verify(through)
    if json:
        show_json(result)
    elif result.ok:
        show(f"The record is whole: {result.events:,} events, every hash chain and every blob.")
        show(f"Digest at position {result.position}: {result.digest}")
        show("Keep that elsewhere. `tradetape verify --through POSITION` must give it again.")
    else:
        for fault in result.faults:
            show(f"{fault.code}: {fault.message}")
        show("The record is damaged. Restore the database from a backup.")
    return int(not result.ok)


def rebuild(*, json: Json = False) -> None:
    with connect() as api:
        result = api.rebuild()
    if json:
        show_json(result)
    else:
        show(f"Rebuilt the tables of runs, orders, model calls and market data from {result.position:,} events.")
