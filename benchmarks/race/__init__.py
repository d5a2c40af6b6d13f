"""Time fastlr and its installed peers to the same accuracy: `python -m benchmarks.race --help`."""
