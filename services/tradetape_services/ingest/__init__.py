"""Ingest is the only writer of market data. It imports files, and supplies what runs ask for."""

import asyncio

from tradetape.events.data import DataRequested
from tradetape.market import calendars
from tradetape.runtime import Service, persist
from tradetape.store.consumer import reactor
from tradetape_services.ingest.imports import import_uploads
from tradetape_services.ingest.supply import supply


async def serve(service: Service) -> None:
    calendars.warm_up()
    # An import takes seconds, so it runs beside the consumer and never holds up a run.
    await asyncio.gather(
        service.consume(reactor("ingest", [DataRequested], supply)), persist(lambda: import_uploads(service.store))
    )
