"""CSV, TSV and Parquet tables.

A `file` gives its rows a `part` at a time. A `survey` of a training file's parts finds the `schema`, which turns
any file's parts into features. `reader` does both.
"""
