"""The `cpu` device: generated C, the system's compiler and a thread pool."""
