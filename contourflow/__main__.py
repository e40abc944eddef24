"""`python -m contourflow`."""

import sys

from contourflow.cli.main import main

sys.exit(main())
