"""Stored events open for ever, and fit the schemas that outside programs read."""

import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from tradetape.events import REGISTRY, Recorded
from tradetape.events.envelope import UnknownEvent

PROTO = Path(__file__).parents[3] / "proto"
SAMPLES = sorted((PROTO / "samples").glob("*.json"))


def holds(whole, part):
    """Whether everything in `part` is in `whole`, which may have gained fields since."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_every_event_has_a_frozen_sample_of_its_current_version():
    assert {f"{name}.v{cls.VERSION}" for name, cls in REGISTRY.items()} <= {path.stem for path in SAMPLES}


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_frozen_sample_opens_whole_and_fits_its_schema(path):
    recorded = msgspec.json.decode(path.read_bytes(), type=Recorded)
    assert holds(json.loads(msgspec.json.encode(recorded.decode())), recorded.fields())
    jsonschema.validate(json.loads(path.read_bytes()), json.loads((PROTO / "envelope.json").read_bytes()))
    jsonschema.validate(recorded.fields(), json.loads((PROTO / "events" / path.name).read_bytes()))


@pytest.mark.parametrize("change", [{"version": 99}, {"type": "order.teleported"}])
def test_an_event_from_a_later_release_is_not_guessed_at(change):
    recorded = msgspec.json.decode(SAMPLES[0].read_bytes(), type=Recorded)
    with pytest.raises(UnknownEvent, match="upgrade tradetape"):
        msgspec.structs.replace(recorded, **change).decode()
