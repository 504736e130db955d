"""The relay publishes committed events to JetStream, in order. The events table is its outbox."""

from tradetape.runtime import Service, persist
from tradetape.store.consumer import checkpoint, move, register

NAME = "relay"


async def serve(service: Service) -> None:
    await service.ready()
    await persist(lambda: _relay(service))


async def _relay(service: Service) -> None:
    # A second copy would publish out of order, so it waits here until the first is gone.
    async with service.store.exclusive(NAME) as log:
        await register(log, NAME)
        # Publishing to a stream that was deleted fails, and so brings the relay back to this line.
        await service.bus.ensure_streams()
        published = await checkpoint(log, NAME)
        with service.store.watch() as watch:
            while True:
                async for page in log.pages(published):
                    await service.bus.publish(page)
                    published = page[-1].position
                    await move(log, NAME, published)
                await watch.changed()
