import sys

from rise_fast.cli import main

sys.exit(main())
