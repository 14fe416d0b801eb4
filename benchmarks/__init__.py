"""Long studies, run as `python -m benchmarks.NAME`."""
