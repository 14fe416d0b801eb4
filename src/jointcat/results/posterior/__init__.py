"""The posterior of a regression: estimates, diagnostics, criteria, predictions and plots."""
