"""Choosing among models: comparison, ranking and stepwise search."""
