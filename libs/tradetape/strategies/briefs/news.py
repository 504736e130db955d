"""Briefs from articles: what was reported, and how loudly and in what tone."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from tradetape.events.market import Article
from tradetape.strategies.briefs.snapshot import UNAVAILABLE, Snapshot, figures, quoted
from tradetape.strategies.needs import SENTIMENT_BASELINE_WINDOWS
from tradetape.strategies.queries import Brief, BriefBlock

Tone = Literal["positive", "negative", "neutral"]

# A deliberately short list of words that are rarely ambiguous in an English market headline.
_POSITIVE = re.compile(
    r"\b(?:beats?|surg\w+|soar\w*|rall(?:y|ies|ied)|jump\w*|gain\w*|climb\w*|rebound\w*|upgrad\w+|outperform\w*"
    r"|bullish|strong\w*|rais(?:es|ed)|boost\w*|wins?|approv\w+|buybacks?|upbeat|tops)\b",
    re.I,
)
_NEGATIVE = re.compile(
    r"\b(?:miss(?:es|ed)?|plung\w+|tumbl\w+|slump\w*|sinks?|falls?|fell|drop\w*|slid\w*|downgrad\w+|underperform\w*"
    r"|bearish|weak\w*|cuts?|loss(?:es)?|lawsuits?|probes?|recalls?|layoffs?|warn\w*|fears?|crash\w*|sell-?off)\b",
    re.I,
)


def tone_of(headline: str) -> Tone:
    balance = len(_POSITIVE.findall(headline)) - len(_NEGATIVE.findall(headline))
    return "positive" if balance > 0 else "negative" if balance < 0 else "neutral"


def news(snapshot: Snapshot, query: BriefBlock) -> Brief:
    title = "News"
    if not (articles := _recent(snapshot, query)):
        return _no_news(snapshot, query, title)
    shown = articles[: query.limit]
    lines = [f"{_headline(snapshot, each)}\n  {quoted(each.summary, 320)}".removesuffix('\n  ""') for each in shown]
    opening = f"{len(articles)} articles in the last {query.days} days; the newest {len(shown)} follow."
    return Brief(title=title, state="ok", text="\n".join([opening, "", *lines]))


def sentiment(snapshot: Snapshot, query: BriefBlock) -> Brief:
    title = "Attention and tone"
    if not (articles := _recent(snapshot, query)):
        return _no_news(snapshot, query, title)
    start = snapshot.as_of - timedelta(days=query.days)
    earlier = _distinct([each for each in snapshot.of(Article) if each.known_at <= start])
    earlier_days = query.days * SENTIMENT_BASELINE_WINDOWS
    lines = {
        f"Articles in the last {query.days} days": str(len(articles)),
        f"Articles per {query.days} days in the {earlier_days} days before": (
            f"{len(earlier) / SENTIMENT_BASELINE_WINDOWS:.1f}" if earlier else UNAVAILABLE
        ),
        "Net tone": _net_tone(articles),
        f"Net tone in the {earlier_days} days before": _net_tone(earlier) if earlier else UNAVAILABLE,
        "Social posts": f"{UNAVAILABLE} (no source)",
    }
    parts = [
        "Tone is a count of positive and negative words in headlines, from -1 to +1; it misses irony and context. "
        "Article counts reflect what the source collected, which may be a sample.",
        figures(lines),
        "\n".join(f"{_headline(snapshot, each)} [{tone_of(each.title)}]" for each in articles[: query.limit]),
    ]
    return Brief(title=title, state="ok", text="\n\n".join(parts))


def _recent(snapshot: Snapshot, query: BriefBlock) -> list[Article]:
    start = snapshot.as_of - timedelta(days=query.days)
    return _distinct([each for each in snapshot.of(Article) if each.known_at > start])[::-1]


def _distinct(articles: Sequence[Article]) -> list[Article]:
    """A syndicated story counts once, from when it first appeared."""
    first: dict[str, Article] = {}
    for article in articles:
        first.setdefault(article.title.casefold(), article)
    return list(first.values())


def _no_news(snapshot: Snapshot, query: BriefBlock, title: str) -> Brief:
    cause = f"No article about {snapshot.instrument.symbol} is stored for the last {query.days} days."
    return snapshot.lacking(title, "news", cause)


def _headline(snapshot: Snapshot, article: Article) -> str:
    publisher = f" from {quoted(article.publisher, 40)}" if article.publisher else ""
    return f"- {snapshot.local(article.known_at)}{publisher}: {quoted(article.title, 200)}"


def _net_tone(articles: Sequence[Article]) -> str:
    tones = Counter(tone_of(article.title) for article in articles)
    net = (tones["positive"] - tones["negative"]) / len(articles)
    return f"{net:+.2f} ({tones['positive']} positive, {tones['negative']} negative, {tones['neutral']} neutral)"
