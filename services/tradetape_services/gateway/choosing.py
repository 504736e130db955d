"""Checking a run's models before it exists. Only the gateway knows which keys are set, so the API asks it."""

import asyncio
from urllib.parse import urlsplit

from tradetape.errors import Unreachable
from tradetape.models.providers import RULES, Endpoint, endpoint


async def choose(models: list[str | None]) -> list[str]:
    """The models to use, with the default in place of each None. No prompt is sent."""
    chosen = [model or RULES for model in models]
    for model in set(chosen) - {RULES}:
        if (found := endpoint(model)).is_local:
            await _knock(found)
    return chosen


async def _knock(server: Endpoint) -> None:
    """A local server that was never started is the commonest mistake, and costs nothing to catch here."""
    url = urlsplit(server.base_url)
    try:
        async with asyncio.timeout(2):
            _, writer = await asyncio.open_connection(url.hostname, url.port or url.scheme)
        writer.close()
    except (OSError, ValueError):
        message = f"Nothing answers at {server.address} for {server.model}; start that server or fix its address."
        raise Unreachable("model_unreachable", message) from None
