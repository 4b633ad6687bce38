"""`python -m tinygrad_oni.experiments` is the `oni` command."""

import sys

from .cli import main

sys.exit(main())
