"""Changes that a plan can make to a study. To add one, subclass `parts.Transform` and list it here."""

KINDS = {
    "hold_out": "hold_out.HoldOut",
    "withhold": "withhold.Withhold",
}
