"""Generalised estimating equations on the package's margins."""
