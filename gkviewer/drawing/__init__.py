"""From a step to a scene of plain geometry."""
