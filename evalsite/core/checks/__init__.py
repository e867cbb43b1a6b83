"""Why a suite can't be run. A problem's path is its place in the suite's document."""
