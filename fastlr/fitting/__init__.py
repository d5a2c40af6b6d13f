"""Whole fits, from inputs to fitted attributes. The estimators and the command line share them."""
