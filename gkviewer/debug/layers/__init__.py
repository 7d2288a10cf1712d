"""The error of a converted model value by value, where it first goes wrong, and which nodes to keep precise."""
