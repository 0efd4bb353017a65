"""Work kept between runs. All of it can be worked out again, so any of it may be lost."""
