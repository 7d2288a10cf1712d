"""Lowering, devices and timing."""
