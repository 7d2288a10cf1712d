"""One self-contained page about a piece of work."""
