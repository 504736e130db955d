"""Moved to `tradetape.submitting.planning`."""

from tradetape.submitting.planning import *  # noqa: F403
