"""Checked inputs: X as the kernels read it, labels as codes, and one weight a row."""
