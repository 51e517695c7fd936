"""`python -m olcvx` is the `olcvx` command."""

import sys

from olcvx.cli import main

if __name__ == "__main__":
    sys.exit(main())
