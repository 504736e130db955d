"""Starting runs on the fixture market, and reading their tapes."""

from tradetape.events import Recorded
from tradetape.wire.models import RoleOptions
from tradetape.wire.runs import RunCommand

SYMBOL, DAY = "ACME.DEMO", "2023-12-15"
RUN = ("run", SYMBOL, "--date", DAY)


def start(api, model="custom:m", *, every=None, **fields):
    """The first run's id. `every` holds model settings for all roles."""
    roles = fields.pop("roles", {}) | ({"all": every} if every else {})
    fields = {"symbols": (SYMBOL,), "date": DAY, "roles": {r: RoleOptions(**o) for r, o in roles.items()}} | fields
    return api.submit(RunCommand(model=model, **fields))[0].run_id


def run(api, model="custom:m", **fields):
    return api.wait(start(api, model, **fields))


def tape(api, run_id, *kinds):
    facts = [each.decode() for each in api.follow(run_id) if isinstance(each, Recorded)]
    return [fact for fact in facts if not kinds or isinstance(fact, kinds)]


def codes(view):
    return {flag.code for flag in view.flags}
