"""One self-contained page about a piece of work."""

from gkviewer.export.report.page import write_report

__all__ = ["write_report"]
