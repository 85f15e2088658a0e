"""`python -m tensortui`"""

import sys

from tensortui.cli.main import main

sys.exit(main())
