"""Saved work: the .gkv file, which docs/saved-work.md specifies."""

from gkviewer.workspace.gkv.storing import load_work, save_work
from gkviewer.workspace.gkv.work import JSON, SUFFIX, Work

__all__ = ["JSON", "SUFFIX", "Work", "load_work", "save_work"]
