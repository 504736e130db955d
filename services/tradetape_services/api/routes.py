"""Every route under /v1."""

from tradetape_services.api import (
    accounts,
    data,
    grids,
    halting,
    lessons,
    models,
    orders,
    promotion,
    record,
    reviews,
    runs,
    sessions,
    strategies,
    streams,
    transfers,
    verdicts,
)

ROUTES = (
    *strategies.ROUTES,
    *runs.ROUTES,
    *transfers.ROUTES,
    *grids.ROUTES,
    *verdicts.ROUTES,
    *streams.ROUTES,
    *accounts.ROUTES,
    *halting.ROUTES,
    *orders.ROUTES,
    *models.ROUTES,
    *data.ROUTES,
    *promotion.ROUTES,
    *lessons.ROUTES,
    *sessions.ROUTES,
    *reviews.ROUTES,
    *record.ROUTES,
)
