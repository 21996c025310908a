"""Compiling, plug-ins and workers."""
