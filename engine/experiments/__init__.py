"""From a plan to a verdict: periods, tuning, gates, registration and the audit."""
