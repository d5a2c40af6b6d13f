"""Benchmarks of fastlr, and the data sets, scorer and clocks that they share."""
