"""Record, replay and paper-trade LLM trading agents.

The supported Python surface is `tradetape.client`, with the shapes in `tradetape.wire`, `tradetape.views`,
`tradetape.events` and `tradetape.errors`. Everything else serves the services and may change.
"""

__version__ = "0.1.0"
