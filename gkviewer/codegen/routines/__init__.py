"""The CPU's hand-written routines: products, convolutions, pooling and attention, with generated epilogues."""
