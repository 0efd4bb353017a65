"""A contrast's figures in words. Its sign is easily misread, so the words say gain or loss."""

from gridbench.engine.core.wording import figure, show_percent


def show_size(size: float, unit: str, digits: str | None = None) -> str:
    """Format a size with its unit. `digits` replaces the usual rounding, for a figure that the user chose."""
    if unit == "%":
        return f"{digits}%" if digits else show_percent(size)
    return f"{digits or figure(size)} {unit}".strip()


def show_change(difference: float, unit: str, digits: str | None = None) -> str:
    """Describe an arm's score less its reference's, as in "a loss of 0.04%"."""
    if difference == 0:
        return "no change"
    return f"a {'gain' if difference < 0 else 'loss'} of {show_size(abs(difference), unit, digits)}"
