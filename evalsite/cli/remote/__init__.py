"""The commands' work against a server, with no Django and no state on this machine."""

import sys

from evalsite import APPS_DIR

# What the settings do for every other command.
if sys.path[:1] != [str(APPS_DIR)]:
    sys.path.insert(0, str(APPS_DIR))
