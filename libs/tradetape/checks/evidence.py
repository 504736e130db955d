"""The figures that an agent was given, each with what its line or column says that it measures."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tradetape.checks.figures import Figure, figures_in

_TOPICS = {
    "rsi": r"RSI|relative strength index",
    "macd": r"MACD|signal line",
    "bands": r"Bollinger|bands?|布林",
    "true_range": r"ATRs?|true ranges?|真实波幅",
    "volatility": r"volatil\w+|波动率",
    "volume": r"volumes?|成交量",
    "average": r"averages?|[SED]?MAs?|均线",
    "close": r"clos(?:e[sd]?|ing)|收盘|收于",
    "extreme": r"highs?|lows?|range|peak|support|resistance|drawdown|高点|低点",
    "change": r"chang\w+|fell|fall\w*|rose|ris\w+|down|up|gain\w*|los[st]\w*|drop\w*|declin\w+|return\w*|涨|跌",
    "revenue": r"revenues?|sales|营收|收入",
    "gross": r"gross|毛利",
    "operating": r"operating|营业利润",
    "income": r"net|earnings|净利",
    "eps": r"EPS|per share|每股",
    "cash": r"cash|现金",
    "equity": r"equity|ROE|book",
    "pe": r"P/?E|earnings|市盈率",
    "ps": r"P/S|sales|市销率",
    "pb": r"P/B|book|市净率",
    "yield": r"yields?|dividends?|股息",
    "debt": r"debt|liabilit\w+|leverage|负债",
    "liquidity": r"current ratio|流动比率",
    "size": r"market (?:value|cap\w*)|市值",
    "tone": r"tone",
}
_PATTERNS = {name: re.compile(rf"(?<![A-Za-z])(?:{words})(?![A-Za-z])", re.I) for name, words in _TOPICS.items()}
# A line that code wrote. A quoted headline has a time before its colon.
_LABELLED = re.compile(r"- [A-Za-z\d][^:\"]*[A-Za-z)]: ")


@dataclass(frozen=True, slots=True)
class Given:
    figure: Figure
    # Empty in prose, whose wording is too free to say what a figure is not about.
    topics: frozenset[str]
    in_table: bool = False


@dataclass(frozen=True)
class Evidence:
    figures: tuple[Given, ...]
    # Of each table: its columns, each from the oldest row to the newest.
    tables: tuple[tuple[tuple[Given, ...], ...], ...]


@lru_cache(maxsize=4096)
def topics_of(text: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _PATTERNS.items() if pattern.search(text))


# Most of a run's agents read the same reports.
@lru_cache(maxsize=256)
def read(text: str, *, by_code: bool) -> Evidence:
    if not by_code:
        return Evidence(tuple(Given(figure, frozenset()) for figure in figures_in(text)), ())
    figures: list[Given] = []
    tables: list[list[list[Given]]] = []
    header: list[str] = []
    for line in text.splitlines():
        if not line.startswith("|"):
            header = []
            topics = topics_of(line) if _LABELLED.match(line) else frozenset()
            figures += [Given(figure, topics) for figure in figures_in(line)]
        elif not header:
            header = line.split("|")
            tables.append([[] for _ in header])
        else:
            for column, title, cell in zip(tables[-1], header, line.split("|"), strict=False):
                column += [Given(figure, topics_of(title), in_table=True) for figure in figures_in(cell)[:1]]
    frozen = tuple(tuple(tuple(column) for column in table if column) for table in tables)
    return Evidence((*figures, *(cell for table in frozen for column in table for cell in column)), frozen)
