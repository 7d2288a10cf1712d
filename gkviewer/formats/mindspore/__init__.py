"""Reading MindSpore's MindIR exports, and its operators."""
