"""Makes a scheduled pipeline from any source, with its sizes and Buffers. Workers run this."""
