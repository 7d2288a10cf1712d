"""Keeping the compiled templates between runs, since compiling them takes longer than filling them in."""

from contextlib import suppress
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, BytecodeCache

from gkviewer.runtime.cache import cache_entry, is_whole, seal, writing
from gkviewer.support.errors import GkError


class TemplateCache(BytecodeCache):
    """Keeps them beside the compiled kernels. Where that folder cannot be used, they are compiled each time."""

    def __init__(self, settings: str) -> None:
        """`settings` stands for all that decides how a template is compiled, besides its own text."""
        self._settings = settings

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(GkError, OSError):
            entry = self._entry_for(bucket)
            if is_whole(entry):
                bucket.bytecode_from_string(entry.read_bytes())

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(GkError, OSError):
            entry = self._entry_for(bucket)
            with writing(entry) as draft:
                draft.write_bytes(bucket.bytecode_to_string())
            seal(entry)

    def _entry_for(self, bucket: Bucket) -> Path:
        return cache_entry(".template", jinja2.__version__, self._settings, bucket.key, bucket.checksum)
