"""Probabilities, effects and simulated responses from the record of a fit."""
