"""The parts of scripts/benchmark_verdicts.py."""
