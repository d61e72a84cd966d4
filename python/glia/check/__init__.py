"""`glia check`: what would fail, differ or crawl on Trainium. Nothing here is public.

The command (`glia.cli.check`) starts a program with the variables below. Each of its processes then
keeps a journal in that folder, which libglia merges into a report once the program has ended.
"""

import os

FOLDER = "GLIA_CHECK_FOLDER"
STEPS = "GLIA_CHECK_STEPS"  # stop after this many
SIMULATED_RANKS = "GLIA_CHECK_SIMULATED_RANKS"  # this process is rank 0 of so many, and alone

is_on = bool(os.environ.get(FOLDER))
