"""Runs and orders as people see them. Each view is a pure fold, shared by the projector, API and CLI."""
