"""LIBSVM text: `blocks` cuts it, `parser` fills a matrix from them, and `reader` and `shards` are its callers."""
