"""Running a graph on any backend: lowering to launches, memory plans, control flow and timing."""
