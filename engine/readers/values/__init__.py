"""Headers, stamps, numbers and units as people write them."""
