"""Fits as files that hold no row, and whose loading runs no code."""
