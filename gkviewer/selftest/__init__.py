"""Proving a device on this machine: every schedule, dtype and library call against NumPy, each with its speed."""
