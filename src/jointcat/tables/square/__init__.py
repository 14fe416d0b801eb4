"""Square tables and matched sets."""
