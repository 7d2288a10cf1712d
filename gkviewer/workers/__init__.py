"""The subprocesses in which the window loads, traces, lays out and runs."""
