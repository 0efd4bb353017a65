"""Which rows of a series are scored, and the cells in which they are added up."""
