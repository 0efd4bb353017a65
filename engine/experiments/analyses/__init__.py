"""Questions that are not contrasts of scores. To add one, subclass `parts.Analysis` and list it here."""

KINDS = {
    "figures": "figures.Figures",
    "member_spread": "member_spread.MemberSpread",
}
