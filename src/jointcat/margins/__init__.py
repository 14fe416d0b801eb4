"""Coefficients to level probabilities, and their derivative."""

from jointcat.margins.regression import Margins

__all__ = ["Margins"]
