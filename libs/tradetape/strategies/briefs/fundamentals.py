"""The fundamentals brief: statements as filed by the run's instant, and valuation at that day's price."""

from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal

from tradetape.events.market import Bar, Dividend, Split, Statement
from tradetape.strategies.briefs import periods
from tradetape.strategies.briefs.adjusting import split_ratio
from tradetape.strategies.briefs.periods import Quarter
from tradetape.strategies.briefs.snapshot import UNAVAILABLE, Snapshot, figures, table
from tradetape.strategies.queries import Brief, BriefBlock

SHOWN_QUARTERS = 5
_COLUMNS = {
    "revenue": "Revenue",
    "gross_profit": "Gross profit",
    "operating_income": "Operating income",
    "net_income": "Net income",
    "eps": "Diluted EPS",
    "operating_cash_flow": "Operating cash flow",
}

Figure = Decimal | None


def fundamentals(snapshot: Snapshot, _query: BriefBlock) -> Brief:
    title = "Financial statements and valuation"
    filed, bars = snapshot.of(Statement), snapshot.of(Bar)
    if not filed or not bars:
        cause = f"No statement that {snapshot.instrument.symbol} filed in the three years before is stored."
        return snapshot.lacking(title, "fundamentals", cause)
    statements = [periods.in_todays_shares(each, snapshot.of(Split), bars[-1].date) for each in filed]
    statements.sort(key=lambda each: (each.end, each.known_at))
    quarters = periods.quarters(statements)
    trailing = {name: periods.trailing_year(name, statements, quarters) for name in _COLUMNS}
    latest = statements[-1]
    # A figure missing from the latest period is unavailable. An older one would pass for current.
    balance = {name: value for each in statements if each.end == latest.end for name, value in each.values.items()}

    parts = [
        f"The latest period ended {latest.end}, {(bars[-1].date - latest.end).days} days before the last close, "
        f"and was filed by {snapshot.local(latest.known_at)}. Amounts are in {snapshot.instrument.currency}. "
        "TTM is the trailing twelve months. * marks a figure derived from a longer filed period.",
        table(["Quarter to", *_COLUMNS.values()], [_row(each) for each in quarters[-SHOWN_QUARTERS:]]),
        figures(
            _growth([each for each in quarters if each.end == latest.end], quarters)
            | _profitability(trailing, balance)
            | _strength(balance)
            | _valuation(snapshot, bars[-1], trailing, balance)
        ),
    ]
    return Brief(title=title, state="ok", text="\n\n".join(parts))


def _row(quarter: Quarter) -> list[str]:
    cells = [_amount(quarter.values.get(name)) + "*" * (name in quarter.derived) for name in _COLUMNS]
    return [str(quarter.end), *cells]


def _growth(latest: Sequence[Quarter], quarters: Sequence[Quarter]) -> dict[str, str]:
    def change(name: str) -> str:
        before = periods.year_before(latest[0], quarters) if latest else None
        ratio = _ratio(latest[0].values.get(name), before.values.get(name)) if before else None
        return UNAVAILABLE if ratio is None else f"{ratio - 1:+.1%}"

    return {
        "Revenue against the same quarter a year before": change("revenue"),
        "Net income against the same quarter a year before": change("net_income"),
    }


def _profitability(trailing: dict[str, Figure], balance: dict[str, Decimal]) -> dict[str, str]:
    revenue, income = trailing["revenue"], trailing["net_income"]
    return {f"{label} (TTM)": _amount(trailing[name]) for name, label in _COLUMNS.items()} | {
        "Gross margin (TTM)": _shown(_ratio(trailing["gross_profit"], revenue), ".1%"),
        "Operating margin (TTM)": _shown(_ratio(trailing["operating_income"], revenue), ".1%"),
        "Net margin (TTM)": _shown(_ratio(income, revenue), ".1%"),
        "Return on equity (TTM)": _shown(_ratio(income, balance.get("equity")), ".1%"),
    }


def _strength(balance: dict[str, Decimal]) -> dict[str, str]:
    get = balance.get
    return {
        "Assets": _amount(get("assets")),
        "Equity": _amount(get("equity")),
        "Long-term debt": _amount(get("long_term_debt")),
        "Liabilities to assets": _shown(_ratio(get("liabilities"), get("assets")), ".1%"),
        "Current ratio": _shown(_ratio(get("current_assets"), get("current_liabilities")), ".2f"),
    }


def _valuation(
    snapshot: Snapshot, bar: Bar, trailing: dict[str, Figure], balance: dict[str, Decimal]
) -> dict[str, str]:
    cap = bar.close * balance["shares"] if balance.get("shares") else None
    paid = [
        each.amount / split_ratio(snapshot.of(Split), each.ex_date, bar.date)
        for each in snapshot.of(Dividend)
        if bar.date - timedelta(days=365) < each.ex_date <= bar.date
    ]
    return {
        "Market value (diluted shares at the last close)": _amount(cap),
        "P/E (TTM)": _multiple(bar.close, trailing["eps"]),
        "P/S (TTM)": _multiple(cap, trailing["revenue"]),
        "P/B": _multiple(cap, balance.get("equity")),
        "Dividend yield (TTM)": f"{sum(paid) / bar.close:.2%}" if paid else "no dividend is on record",
    }


def _ratio(part: Figure, whole: Figure) -> Figure:
    return part / whole if part is not None and whole is not None and whole > 0 else None


def _multiple(value: Figure, base: Figure) -> str:
    if value is not None and base is not None and base <= 0:
        return "not meaningful (the base is zero or negative)"
    return _shown(_ratio(value, base), ".1f")


def _shown(value: Figure, style: str) -> str:
    return UNAVAILABLE if value is None else format(value, style)


def _amount(value: Figure) -> str:
    for size, unit in ((10**12, "trillion"), (10**9, "billion"), (10**6, "million")):
        if value is not None and abs(value) >= size:
            return f"{value / size:.2f} {unit}"
    return _shown(value, ",.2f")
