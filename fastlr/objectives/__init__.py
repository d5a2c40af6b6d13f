"""What the solvers minimise: a loss summed over rows, wherever they live, plus a penalty."""
