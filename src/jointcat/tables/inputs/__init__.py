"""What users give, as checked counts: labelled tables, and rows of data."""
