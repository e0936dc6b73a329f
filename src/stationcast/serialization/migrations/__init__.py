"""Pure functions from each released format's tree to the next one's."""
