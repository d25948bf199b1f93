import sys

from regspec.cli import process

sys.exit(process())
