"""From a command to requested runs, for the API and for scheduled sessions alike."""

from tradetape.submitting.requesting import estimate, submit

__all__ = ["estimate", "submit"]
