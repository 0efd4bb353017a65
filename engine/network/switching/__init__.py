"""Finding load that was moved between substations, from the readings alone."""
