import sys

from regspec.cli import main

sys.exit(main())
