"""Questions that are not contrasts of scores. To add one, subclass `parts.Analysis` and list it here."""

KINDS = {
    "closure": "closure.Closure",
    "damage": "damage.Damage",
    "figures": "figures.Figures",
    "member_spread": "member_spread.MemberSpread",
    "parameter_intervals": "parameter_intervals.ParameterIntervals",
    "simulated_control": "simulated_control.SimulatedControl",
}
