"""Every route under /v1."""

from tradetape_services.api import data, models, orders, record, runs, streams

ROUTES = (*runs.ROUTES, *streams.ROUTES, *orders.ROUTES, *models.ROUTES, *data.ROUTES, *record.ROUTES)
