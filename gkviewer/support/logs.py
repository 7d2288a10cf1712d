"""Showing what gkviewer logs. Every module logs under `gkviewer`, so an importing program can choose for itself."""

import logging

_FORMAT = "%(asctime)s.%(msecs)03d [%(process)d] %(name)s: %(message)s"
_logger = logging.getLogger("gkviewer")


def log_to_stderr() -> None:
    """What `--verbose` does."""
    logging.basicConfig(format=_FORMAT, datefmt="%H:%M:%S")
    _logger.setLevel(logging.DEBUG)


def is_verbose() -> bool:
    return _logger.isEnabledFor(logging.DEBUG)
