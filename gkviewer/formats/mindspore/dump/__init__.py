"""Reading the `.ir` text dumps that MindSpore writes after each of its passes."""
