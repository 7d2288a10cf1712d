"""Saved work: the .gkv file, which docs/saved-work.md specifies."""

from gkviewer.documents.saved.storing import load_work, save_work
from gkviewer.documents.saved.work import JSON, SUFFIX, Work

__all__ = ["JSON", "SUFFIX", "Work", "load_work", "save_work"]
