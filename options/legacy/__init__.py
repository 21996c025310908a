"""Code that only reads or plays what earlier releases stored."""
