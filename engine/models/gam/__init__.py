"""The generalised additive model, alone, pooled, or tied to a supply point."""
