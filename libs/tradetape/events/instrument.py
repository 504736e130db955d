"""What is traded. Events carry it whole, so that a later change to a market cannot alter an old record."""

from decimal import Decimal

from msgspec import Struct


class Instrument(Struct, frozen=True, kw_only=True):
    symbol: str
    market: str
    currency: str
    lot: Decimal
    tick: Decimal
    fixture: bool = False
