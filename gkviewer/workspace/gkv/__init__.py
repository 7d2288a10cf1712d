"""Saved work: the .gkv file, which docs/gkv-format.md specifies."""

from gkviewer.workspace.gkv.storing import load_work, save_work

__all__ = ["load_work", "save_work"]
