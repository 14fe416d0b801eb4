"""Choosing among models: candidates, ranking and selection."""
