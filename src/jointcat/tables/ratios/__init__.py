"""Observed dependence ratios."""
