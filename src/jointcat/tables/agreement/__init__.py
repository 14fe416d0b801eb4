"""Agreement beyond chance."""
