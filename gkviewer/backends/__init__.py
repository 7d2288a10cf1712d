"""The devices that run graphs, and their registry."""
