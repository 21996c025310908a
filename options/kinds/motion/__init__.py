"""Motion edges: the action moves an object."""
