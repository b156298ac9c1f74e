"""`python -m ddcos_controller` is `ddcos controller`."""

import sys

from ddcos.cli.main import main

sys.argv.insert(1, "controller")
main()
