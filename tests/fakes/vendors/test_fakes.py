"""The fakes are held to the vendors' own clients. yfinance and ccxt drive theirs in the tests of the sources."""

from datetime import UTC, date, datetime, timedelta

import finnhub
import fredapi
import massive
import praw
import pytest

from tests.fakes.vendors import FakeVendors
from tests.fakes.vendors.world import KEYS

NOW = datetime.now(UTC).replace(microsecond=0)


@pytest.fixture
def vendors():
    with FakeVendors() as server:
        posts = [(NOW, f"Post {number}") for number in range(5)]
        server.add(
            "FAKE", news=[(NOW, "Story")], posts=posts, splits={date(2024, 6, 10): 4}, dividends={date(2024, 3, 5): 0.5}
        )
        yield server


def test_massives_client_reads_the_fake(vendors):
    client = massive.RESTClient(KEYS["MASSIVE_API_KEY"], base=f"{vendors.url}/massive")

    bars = list(
        client.list_aggs("FAKE", 1, "day", str(NOW.date() - timedelta(days=500)), str(NOW.date()), adjusted=False)
    )

    assert len({bar.timestamp for bar in bars}) == len(bars) > 300
    assert [(each.title, each.publisher.name) for each in client.list_ticker_news("FAKE")] == [
        ("Story", "Invented Wire")
    ]
    assert [(each.execution_date, each.split_to) for each in client.list_splits("FAKE")] == [("2024-06-10", 4)]
    assert [(each.ex_dividend_date, each.cash_amount) for each in client.list_dividends("FAKE")] == [
        ("2024-03-05", 0.5)
    ]


def test_finnhubs_client_reads_the_fake(vendors):
    client = finnhub.Client(KEYS["FINNHUB_API_KEY"])
    client.API_URL = f"{vendors.url}/finnhub/api/v1"

    (story,) = client.company_news("FAKE", _from="2024-01-01", to=str(NOW.date()))

    assert (story["headline"], story["datetime"]) == ("Story", NOW.timestamp())


def test_fredapi_reads_the_fakes_vintages(vendors):
    vendors.series["UNRATE"] = [("2024-02-01", "2024-03-08", "3.9"), ("2024-02-01", "2024-04-05", "3.7")]
    client = fredapi.Fred(KEYS["FRED_API_KEY"])
    client.root_url = f"{vendors.url}/fred/fred"

    assert list(client.get_series_as_of_date("UNRATE", "2024-03-20")["value"]) == [3.9]
    assert list(client.get_series("UNRATE")) == [3.7]


def test_praw_pages_through_the_fakes_search(vendors):
    url = f"{vendors.url}/reddit"
    client = praw.Reddit(
        client_id=KEYS["REDDIT_CLIENT_ID"],
        client_secret=KEYS["REDDIT_CLIENT_SECRET"],
        user_agent="tradetape tests",
        reddit_url=url,
        oauth_url=f"{url}/",
        check_for_updates=False,
    )

    assert [post.title for post in client.subreddit("stocks").search("FAKE")] == [f"Post {n}" for n in range(5)]
