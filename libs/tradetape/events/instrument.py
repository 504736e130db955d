"""What is traded. Events carry it whole, so that a later change to a market cannot alter an old record."""

from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct

from tradetape.events.values import require_positive


class Perpetual(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The terms of a linear perpetual. Quantities are in the base coin, and the fees are the standard tier's."""

    funding_interval_h: Annotated[int, Meta(ge=1, le=24)]
    taker_bps: Decimal
    maker_bps: Decimal
    # The share of a holding's value below which its margin is liquidated.
    maintenance: Decimal

    def __post_init__(self) -> None:
        require_positive(taker_bps=self.taker_bps, maintenance=self.maintenance)


class Instrument(Struct, frozen=True, kw_only=True):
    symbol: str
    market: str
    currency: str
    lot: Decimal
    tick: Decimal
    fixture: bool = False
    perpetual: Perpetual | None = None
