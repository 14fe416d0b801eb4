"""The report of an analysis: one HTML page, and its tables as CSV."""
