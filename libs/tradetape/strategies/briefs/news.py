"""Briefs from articles: what was reported, and how loudly and in what tone."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal

from tradetape.events.market import Article, ArticleKind
from tradetape.strategies.briefs.snapshot import UNAVAILABLE, Snapshot, figures, joined, quoted
from tradetape.strategies.needs import NOTE_DAYS, SENTIMENT_BASELINE_WINDOWS
from tradetape.strategies.queries import Brief, BriefBlock

Tone = Literal["positive", "negative", "neutral"]

SHOWN_NOTES = 3
SHOWN_POSTS = 6
_NOTES: dict[ArticleKind, str] = {"announcements": "company announcements", "research": "research notes"}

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


def tone_of(title: str) -> Tone:
    balance = len(_POSITIVE.findall(title)) - len(_NEGATIVE.findall(title))
    return "positive" if balance > 0 else "negative" if balance < 0 else "neutral"


def news(snapshot: Snapshot, query: BriefBlock) -> Brief:
    title = "News"
    articles = recent(snapshot, "news", query.days)
    others = [
        listed(snapshot, found, f"{label} in the last {NOTE_DAYS} days", min(query.limit, SHOWN_NOTES))
        for kind, label in _NOTES.items()
        if (found := recent(snapshot, kind, NOTE_DAYS))
    ]
    if not articles and not others:
        return _no_news(snapshot, query, title)
    if articles:
        opening = listed(snapshot, articles, f"articles in the last {query.days} days", query.limit)
    else:
        opening = _no_news(snapshot, query, title).text
    return Brief(title=title, state="ok", text=joined(opening, *others, snapshot.caveat("news")))


def sentiment(snapshot: Snapshot, query: BriefBlock) -> Brief:
    title = "Attention and tone"
    articles, posts = (recent(snapshot, kind, query.days) for kind in ("news", "social"))
    if not articles and not posts:
        return _no_news(snapshot, query, title)
    start = snapshot.as_of - timedelta(days=query.days)
    earlier = _distinct([each for each in snapshot.articles("news") if each.known_at <= start])
    earlier_days = query.days * SENTIMENT_BASELINE_WINDOWS
    lines = {
        f"Articles in the last {query.days} days": _count(snapshot, "news", articles),
        f"Articles per {query.days} days in the {earlier_days} days before": (
            f"{len(earlier) / SENTIMENT_BASELINE_WINDOWS:.1f}" if earlier else UNAVAILABLE
        ),
        "Net tone": net_tone(articles),
        f"Net tone in the {earlier_days} days before": net_tone(earlier),
        "Social posts": _count(snapshot, "social", posts),
    }
    if posts:
        lines["Net tone of social posts"] = net_tone(posts)
    quotes = [*articles[: query.limit], *posts[: min(query.limit, SHOWN_POSTS)]]
    text = joined(
        "Tone is a count of positive and negative words in headlines, from -1 to +1; it misses irony and context. "
        "Article counts reflect what the source collected, which may be a sample.",
        figures(lines),
        "\n".join(f"{headline(snapshot, each)} [{_tag(each)}]" for each in quotes),
        snapshot.caveat("news", "social"),
    )
    return Brief(title=title, state="ok", text=text)


def recent(snapshot: Snapshot, kind: ArticleKind, days: int) -> list[Article]:
    start = snapshot.as_of - timedelta(days=days)
    return _distinct([each for each in snapshot.articles(kind) if each.known_at > start])[::-1]


def listed(snapshot: Snapshot, articles: Sequence[Article], what: str, limit: int) -> str:
    shown = articles[:limit]
    lines = [f"{headline(snapshot, each)}\n  {quoted(each.summary, 320)}".removesuffix('\n  ""') for each in shown]
    return "\n".join([f"{len(articles)} {what}; the newest {len(shown)} follow.", "", *lines])


def _count(snapshot: Snapshot, kind: ArticleKind, found: Sequence[Article]) -> str:
    """Zero only on a source's word."""
    supply = snapshot.supply(kind)
    if found or (supply and not supply.cause):
        return str(len(found))
    return f"{UNAVAILABLE} ({f'{supply.failed} failed' if supply and supply.failed else 'no source'})"


def _tag(article: Article) -> str:
    return "post, " * (article.kind == "social") + tone_of(article.title)


def _distinct(articles: Sequence[Article]) -> list[Article]:
    """A syndicated story counts once, from when it first appeared."""
    first: dict[str, Article] = {}
    for article in articles:
        first.setdefault(article.title.casefold(), article)
    return list(first.values())


def _no_news(snapshot: Snapshot, query: BriefBlock, title: str) -> Brief:
    cause = f"No article about {snapshot.instrument.symbol} is stored for the last {query.days} days."
    return snapshot.lacking(title, "news", cause)


def headline(snapshot: Snapshot, article: Article) -> str:
    publisher = f" from {quoted(article.publisher, 40)}" if article.publisher else ""
    return f"- {snapshot.local(article.known_at)}{publisher}: {quoted(article.title, 200)}"


def net_tone(articles: Sequence[Article]) -> str:
    if not articles:
        return UNAVAILABLE
    tones = Counter(tone_of(article.title) for article in articles)
    net = (tones["positive"] - tones["negative"]) / len(articles)
    return f"{net:+.2f} ({tones['positive']} positive, {tones['negative']} negative, {tones['neutral']} neutral)"
