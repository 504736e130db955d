"""What came from elsewhere: another program's results, and bundles from another installation."""

from decimal import Decimal

from tradetape.events.envelope import BlobRef, Event, event

# The `origin` of the events that tell of another program's result. A bundle's events have the bundle's id.
RESULTS = "results"


@event("run.imported")
class RunImported(Event, frozen=True, kw_only=True):
    """Another program made this run. Only its reports were kept, and the figures here are that program's word."""

    engine: str
    engine_version: str | None
    # The file or folder that it was read from, and the id that it had there.
    source: str
    source_id: str | None
    # Of the symbol, the date and the deciding reports. The same result has the same one in any kind of file.
    fingerprint: str
    served_models: tuple[str, ...]
    model_calls: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: Decimal | None


@event("bundle.imported")
class BundleImported(Event, frozen=True, kw_only=True):
    """Committed together with the events that the bundle added."""

    bundle_id: str
    name: str
    derived_only: bool
    events: int
    manifest: BlobRef


@event("prices.carried")
class PricesCarried(Event, frozen=True, kw_only=True):
    """Prices that came in a bundle, to score a verdict or some runs again. They never enter the market table."""

    bundle_id: str
    # Of verdicts or of runs.
    subjects: tuple[str, ...]
    prices: BlobRef
