"""Changes that a plan can make to a study. To add one, subclass `parts.Transform` and list it here."""

KINDS = {
    "withhold": "withhold.Withhold",
}
