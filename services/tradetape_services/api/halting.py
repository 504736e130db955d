"""Routes that halt and resume trading. A halt is in force from its commit, with no service's help."""

from litestar import get, post

from tradetape.store import Store, accounts, halting
from tradetape.views.accounts import HaltView
from tradetape.web import AnyRequest
from tradetape.wire.accounts import HaltCommand, LiftCommand
from tradetape_services.api.accounts import all_accounts
from tradetape_services.api.common import Services


@get("/halts")
async def show_halts(service: Services) -> HaltView:
    """Show what is halted."""
    return await halts(service.store)


@post("/halt", status_code=200)
async def halt_trading(service: Services, request: AnyRequest, data: HaltCommand) -> HaltView:
    """Stop new entries on one account or on all. With `flatten`, also cancel orders and close holdings."""
    return await halt(service.store, data, request.state.visitor.name)


@post("/resume", status_code=200)
async def resume_trading(service: Services, request: AnyRequest, data: LiftCommand) -> HaltView:
    """Lift one account's halt, or the halt of all. This needs the approver role."""
    return await resume(service.store, data, request.state.visitor.name)


async def halts(store: Store) -> HaltView:
    halted = tuple(each for each in await all_accounts(store) if each.halt)
    return HaltView(everywhere=await accounts.halt_everywhere(store), accounts=halted)


async def halt(store: Store, command: HaltCommand, by: str) -> HaltView:
    async with store.transaction() as log:
        await halting.halt(log, by, command.reason, account_id=command.account, flatten=command.flatten)
    return await halts(store)


async def resume(store: Store, command: LiftCommand, by: str) -> HaltView:
    async with store.transaction() as log:
        await halting.resume(log, by, account_id=command.account)
    return await halts(store)


ROUTES = (show_halts, halt_trading, resume_trading)
