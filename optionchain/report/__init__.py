"""A self-contained HTML page on one run, on several, or on sweeps' results. Begin at `page.py`."""
