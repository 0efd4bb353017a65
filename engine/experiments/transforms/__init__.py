"""Changes that a plan can make to a study. To add one, subclass `parts.Transform` and list it here."""

KINDS = {
    "cut_history": "cut_history.CutHistory",
    "hold_out": "hold_out.HoldOut",
    "inject": "inject.Inject",
    "restore": "inject.Restore",
    "withhold": "withhold.Withhold",
}
