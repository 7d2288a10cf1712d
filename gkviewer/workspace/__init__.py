"""The open work, with no Qt: what the window, the commands and the Python API all act on."""
