"""The pages of `check`, `closure` and `switching`."""
