"""Market data."""

from tradetape.client.transport import Transport, given
from tradetape.events.market import Datum
from tradetape.wire.data import Coverage, ImportView


class DataMethods(Transport):
    def import_data(self, name: str, content: bytes) -> ImportView:
        """Upload a file, and wait for ingest to take all of it or none."""
        view = self._call("POST", "/imports", ImportView, params={"name": name}, content=content)
        while view.status == "running":
            view = self._call("GET", f"/imports/{view.import_id}", ImportView, params={"wait": True})
        return view

    def coverage(self) -> list[Coverage]:
        return self._call("GET", "/data", list[Coverage])

    def data(self, symbol: str, kind: str, as_of: str | None = None) -> list[Datum]:
        return self._call("GET", "/data/known", list[Datum], params=given(symbol=symbol, kind=kind, as_of=as_of))
