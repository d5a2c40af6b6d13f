"""Penalties with an L1 part.

`proximal` is the outer loop. Each round it renews the `working_set` of columns, and moves their coefficients by
many `secant` steps or by one of the `exact_steps`, whose quadratic model `active_set` minimises.
"""
