"""`python -m cbindex`."""

from cbindex.cli import main

raise SystemExit(main())
