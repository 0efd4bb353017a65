"""From an experiment's figures to its verdict, its predictions and its audit."""
