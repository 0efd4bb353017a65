"""The tables of what an operator decides: flexibility, warnings of overloads, and coherence."""
