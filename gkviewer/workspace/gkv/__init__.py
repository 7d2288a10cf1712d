"""Saved work: the .gkv file, which docs/saved-work.md specifies."""

from gkviewer.workspace.gkv.storing import load_work, save_work
from gkviewer.workspace.gkv.work import JSON, SUFFIX, SavedWorkspace

__all__ = ["JSON", "SUFFIX", "SavedWorkspace", "load_work", "save_work"]
