"""Timings against peer libraries, and error rates of the findings. Run `python -m benchmarks`."""
