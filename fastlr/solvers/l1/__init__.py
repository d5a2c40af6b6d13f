"""Penalties with an L1 part. `proximal` is the outer loop; the rest improve its working set."""
