"""Measure the figures of docs/benchmarks.md. Run it with --help for its flags."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # benchmarks/ is not installed
    from benchmarks.command_line import main

    raise SystemExit(main())
