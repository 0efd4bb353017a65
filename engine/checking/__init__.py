"""What a study's data holds and what is wrong with it. These checks use hindsight; no arm depends on them."""
