"""`quantize_dynamic`, and the modules that it puts in."""
