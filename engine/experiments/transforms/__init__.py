"""Changes that a plan can make to a study. Each module holds the `parts.Transform` of its name."""
