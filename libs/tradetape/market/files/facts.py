"""Statements, articles, posts, corporate actions and macro series from tables. What has no date is withheld."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from pathlib import PurePosixPath
from typing import get_args

from tradetape.events.instrument import Instrument
from tradetape.events.market import MACRO, ArticleKind, Dividend, Observation, Split
from tradetape.market.bars import plain
from tradetape.market.files.reading import SYMBOL, Reading
from tradetape.market.markets import Market, built_in
from tradetape.market.tables import Columns, Row, Table

FIGURES: Columns = {
    "revenue": ("revenue", "revenues", "total revenue", "sales", "net sales", "营业收入"),
    "gross_profit": ("gross profit",),
    "operating_income": ("operating income", "operating profit", "operate_profit", "营业利润"),
    "net_income": ("net income", "net profit", "n_income_attr_p", "n_income", "净利润"),
    "eps": ("diluted eps", "eps diluted", "eps", "basic eps"),
    "shares": ("diluted shares", "shares", "shares outstanding", "total_share"),
    "operating_cash_flow": ("operating cash flow", "cash from operations", "n_cashflow_act"),
    "depreciation": ("depreciation and amortization", "depreciation"),
    "capex": ("capex", "capital expenditure", "capital expenditures"),
    "assets": ("assets", "total assets"),
    "liabilities": ("liabilities", "total liabilities", "total_liab"),
    "equity": ("equity", "shareholders equity", "stockholders equity", "total equity", "total_hldr_eqy_exc_min_int"),
    "current_assets": ("current assets", "total_cur_assets"),
    "current_liabilities": ("current liabilities", "total_cur_liab"),
    "cash": ("cash", "cash and equivalents", "cash and cash equivalents", "money_cap"),
    "long_term_debt": ("long term debt", "lt_borr"),
    "short_term_debt": ("short term debt", "st_borr"),
}
STATEMENTS: Columns = {
    "end": ("period end", "end", "end date", "period ending", "period end date", "fiscal date ending", "报告期"),
    "start": ("period start", "start", "start date"),
    "period": ("period", "fiscal period", "timeframe", "fp"),
    "filed": (
        *("known at", "acceptance datetime", "accepted", "filed at", "filed", "filing date", "filed date"),
        *("f_ann_date", "ann_date", "published at", "published", "公告日期"),
    ),
    "symbol": SYMBOL,
    **FIGURES,
}
ARTICLES: Columns = {
    "title": ("title", "headline", "full text", "text", "tweet", "raw content", "content", "body", "标题"),
    "published": (
        *("known at", "created utc", "datetime", "timestamp", "published at", "published utc", "created at"),
        *("published", "publish time", "pub time", "pub date", "time published", "date", "ann_date", "time"),
        *("发布时间", "公告日期", "日期"),
    ),
    "clock": ("time",),
    "summary": ("summary", "description", "selftext", "abstract", "body", "content", "text", "内容"),
    "publisher": (
        *("subreddit", "publisher", "publisher.name", "username", "user.username", "user.screen_name"),
        *("screen name", "source", "broker", "author", "来源"),
    ),
    "url": ("url", "link", "article url", "permalink"),
    "kind": ("kind", "type"),
    "symbol": SYMBOL,
}
ACTIONS: Columns = {
    "date": ("ex date", "ex dividend date", "execution date", "date"),
    "dividend": ("dividend", "dividends", "cash amount"),
    "split": ("split", "stock splits", "split ratio"),
    "declared": ("known at", "declared", "declaration date"),
    "symbol": SYMBOL,
    "currency": ("currency",),
}
MACROS: Columns = {
    "date": ("observation date", "period start date", "date", "period"),
    "value": ("value",),
    "released": (
        "known at",
        "released",
        "release date",
        "realtime start",
        "realtime start date",
        "vintage",
        "published",
    ),
    "series": ("series", "series id", "indicator"),
}

_POST_HEADINGS = (
    "subreddit",
    "selftext",
    "created utc",
    "full text",
    "tweet",
    "retweet count",
    "author id",
    "username",
)
_KIND_IN_NAME: dict[ArticleKind, str] = {
    "announcements": "announce|公告",
    "research": "research|研报",
    "social": "social|tweet|twitter|reddit|posts",
}
_MONTHS = {r"q[1-4]|quarter(?:ly)?|3m": 3, r"h[12]|half(?:-?year)?|6m": 6, "9m": 9, r"fy|annual|year(?:ly)?|12m": 12}


def read_statements(reading: Reading, path: str, table: Table) -> None:
    usual = None
    for row in table:
        with reading.checking(path, row=True):
            end = row.required("end", row.day)
            if not (start := row.day("start") or _start_by_period(row, end)):
                usual = usual or _usual_months(reading, table)
                start = _months_before(end, usual)
            if start >= end:
                raise row.fault(f"its period starts on {start} and ends on {end}; mend the dates")
            values = {name: value for name in FIGURES if (value := row.number(name)) is not None}
            for instrument in reading.instruments(path, row):
                home = reading.market_of(instrument)
                known_at = _known_at(row, "filed", home)
                if known_at and home.day_of(known_at) < end:
                    cause = f"it is filed before its period ends on {end}; give the real filing date"
                    raise row.fault(cause, "holds_future")
                reading.statement(instrument.symbol, known_at, start, end, values)


def read_articles(reading: Reading, path: str, table: Table) -> None:
    usual = _article_kind(reading, path, table)
    for row in table:
        with reading.checking(path, row=True):
            title, publisher = row.required("title", row.text), row.text("publisher")
            kind = next(
                (each for each in get_args(ArticleKind) if row.text("kind").lower() in (each, each[:-1])), usual
            )
            for instrument in reading.instruments(path, row):
                known_at = _known_at(row, "published", reading.market_of(instrument))
                reading.article(
                    instrument.symbol,
                    known_at,
                    # A file's own ids are often row numbers, which the next file would reuse.
                    (title, publisher, known_at and known_at.timestamp()),
                    title,
                    summary=row.text("summary"),
                    publisher=publisher,
                    url=row.text("url"),
                    kind=kind,
                )


def read_actions(reading: Reading, path: str, table: Table) -> None:
    for row in table:
        with reading.checking(path, row=True):
            for instrument in reading.instruments(path, row):
                try:
                    read_action(reading, instrument, row, row.required("date", row.day))
                except ValueError as error:
                    raise row.fault(f"{error}; mend or remove the row") from None


def read_action(reading: Reading, instrument: Instrument, row: Row, ex_date: date) -> None:
    """With no date of declaration, an action is known only as its ex-date begins."""
    if "dividend" not in row.table and "split" not in row.table:
        return
    home, data = reading.market_of(instrument), reading.data[instrument.symbol]
    known_at = min(filter(None, (_known_at(row, "declared", home), home.start_of(ex_date))))
    if amount := row.number("dividend"):
        amount = plain(amount * reading.price_unit(instrument, row))
        data.append(Dividend(known_at=known_at, ex_date=ex_date, amount=amount))
    if ratio := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?::|/|-?for-?) ?(\d+(?:\.\d+)?)", row.text("split")):
        data.append(Split(known_at=known_at, ex_date=ex_date, new=Decimal(ratio[1]), old=Decimal(ratio[2])))
    elif (new := row.number("split")) and new != 1:
        data.append(Split(known_at=known_at, ex_date=ex_date, new=new, old=Decimal(1)))


def read_macro(reading: Reading, path: str, table: Table) -> None:
    # FRED heads the values with the series' name.
    headed = str(table.header[table.places["value"]]) if not table.has_heading("value") else None
    for row in table:
        with reading.checking(path, row=True):
            series = (row.text("series") or reading.options.symbol or headed or PurePosixPath(path).stem)[:60]
            day, value = row.required("date", row.day), row.number("value")
            if value is None:
                continue
            if not (known_at := _known_at(row, "released", built_in()["US"])):
                reading.undated(MACRO, "macro", f"{series} {day}")
            elif known_at.date() < day:
                raise row.fault(f"it is released before its period begins on {day}; mend the dates", "holds_future")
            else:
                reading.data[MACRO].append(Observation(known_at=known_at, series=series, date=day, value=value))


def _known_at(row: Row, column: str, home: Market) -> datetime | None:
    """Without a time of day, only the end of that day is certain."""
    found = row.moment(column, "clock" if column == "published" else None)
    if isinstance(found, datetime):
        return row.instant(column, found)
    return home.end_of(found) if found else None


def _article_kind(reading: Reading, path: str, table: Table) -> ArticleKind:
    kinds: tuple[ArticleKind, ...] = get_args(ArticleKind)
    if chosen := next((kind for kind in kinds if kind == reading.options.kind), None):
        return chosen
    named = (kind for kind, words in _KIND_IN_NAME.items() if re.search(words, PurePosixPath(path).name, re.I))
    untitled = not table.has_heading("title", "headline", "标题")
    return next(named, "social" if untitled or table.has_heading(*_POST_HEADINGS) else "news")


def _start_by_period(row: Row, end: date) -> date | None:
    if row.table.has_heading("ts_code"):
        # A-share statements run from the start of the year.
        return date(end.year, 1, 1)
    if not (period := row.text("period")):
        return None
    for words, months in _MONTHS.items():
        if re.search(rf"(?<![a-z])(?:{words})(?![a-z])", period, re.I):
            return _months_before(end, months)
    raise row.fault(f"its period {period[:20]!r} is none of Q1 to Q4, H1, H2, 9M and FY; add a column period_start")


def _usual_months(reading: Reading, table: Table) -> int:
    ends = sorted({day for row in table if (day := row.day("end"))})
    step = min((later - earlier for earlier, later in pairwise(ends)), default=timedelta(days=91))
    months = min((3, 6, 12), key=lambda each: abs(each * 30 - step.days))
    reading.note(f"Statements were read as periods of {months} months; a column period_start can say otherwise.")
    return months


def _months_before(end: date, months: int) -> date:
    following = end + timedelta(days=1)
    if following.day != 1:
        # A fiscal year of 52 weeks.
        return following - timedelta(weeks=13 * months // 3)
    year, month = divmod(following.year * 12 + following.month - 1 - months, 12)
    return date(year, month + 1, 1)
