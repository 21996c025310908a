"""`python -m optionchain <command>`."""

from optionchain.cli import main

raise SystemExit(main())
