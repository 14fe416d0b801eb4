"""Count tables: observed ratios, square tables, matched sets and their posteriors."""
