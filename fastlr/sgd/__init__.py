"""Gradient descent, from checked rows to a model, without scikit-learn."""
