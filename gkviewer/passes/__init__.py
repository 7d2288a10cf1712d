"""One file for each pass, and the pipeline."""
