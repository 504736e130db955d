"""Spot crypto bars from any exchange that ccxt supports. Only public endpoints are used, and no key."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import ccxt

from tradetape.events.market import DAILY, INTERVALS
from tradetape.market.bars import Prices, plain
from tradetape.market.sources.base import MAX_PAGES, TIMEOUT_S, Ask, Haul, Line, SourceError

PAGE_BARS = 1000


def fetch(ask: Ask, line: Line) -> Haul:
    haul, exchange = Haul(ask=ask), _exchange(line)
    try:
        if ask.spelled in exchange.load_markets():
            _bars(haul, exchange, line)
    except (ccxt.RateLimitExceeded, ccxt.DDoSProtection):
        line.pause((exchange.last_response_headers or {}).get("Retry-After"))
        raise line.refusal(429) from None
    except ccxt.BaseError as error:
        cause = f"{exchange.id} failed ({type(error).__name__}); try again, or name another in CCXT_EXCHANGE"
        raise SourceError("outage", cause) from None
    return haul


def _bars(haul: Haul, exchange: Any, line: Line) -> None:
    ask = haul.ask
    step_ms = int(INTERVALS[ask.interval].total_seconds() * 1000)
    at_ms, end_ms = int(ask.since.timestamp() * 1000) // step_ms * step_ms, int(ask.through.timestamp() * 1000)
    for _ in range(MAX_PAGES):
        rows = [row for row in exchange.fetch_ohlcv(ask.spelled, ask.interval, at_ms, PAGE_BARS) if row[0] >= at_ms]
        for opened_ms, *values in rows:
            if opened_ms % step_ms:
                raise SourceError("shifted", f"{exchange.id} does not count its bars from midnight UTC; name another")
            opened_at = datetime.fromtimestamp(opened_ms / 1000, UTC)
            prices = Prices(*(plain(Decimal(str(each))) for each in values[:5]))
            haul.bar(opened_at.date() if ask.interval == DAILY else opened_at, prices)
        # Some exchanges answer with a window of time, which is empty before a coin was listed.
        at_ms = rows[-1][0] + step_ms if rows else at_ms + step_ms * min(PAGE_BARS, 100)
        if at_ms >= end_ms:
            return
        ask.report(f"up to {datetime.fromtimestamp(at_ms / 1000, UTC):%Y-%m-%d}")
    raise line.endless()


def _exchange(line: Line) -> Any:
    name, base = line.source.scope.lower(), line.source.override
    if line.kept.get("made_for") == (name, base):
        return line.kept["exchange"]
    if name not in ccxt.exchanges:
        raise SourceError("bad_setting", "CCXT_EXCHANGE names no exchange of ccxt; use an id such as binance or kraken")
    options = {"fetchMarkets": {"types": ["spot"]}}
    exchange = getattr(ccxt, name)(
        {"timeout": TIMEOUT_S * 1000, "options": options, "requests_trust_env": not line.source.is_local}
    )
    send = exchange.fetch

    def paced(url: str, *arguments: Any, **more: Any) -> Any:
        line.pace()
        return send(base + urlsplit(url)._replace(scheme="", netloc="").geturl() if base else url, *arguments, **more)

    exchange.fetch = paced
    if base:
        exchange.session.max_redirects = 0
    line.kept.update(made_for=(name, base), exchange=exchange)
    return exchange
