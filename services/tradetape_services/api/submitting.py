"""Moved to `tradetape.submitting`."""

from tradetape.submitting import *  # noqa: F403
