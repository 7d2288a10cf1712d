"""Pictures, GIFs and reports that are drawn with no display, for the commands and for the export worker."""
