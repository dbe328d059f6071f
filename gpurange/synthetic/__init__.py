"""Generated scans with their true faces, for tests, benchmarks and the demo."""
