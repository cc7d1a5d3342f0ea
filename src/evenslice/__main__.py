"""`python -m evenslice`"""

from evenslice.cli import main

main()
