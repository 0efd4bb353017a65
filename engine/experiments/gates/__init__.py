"""Checks of a method that any plan can ask for. To add one, subclass `parts.Gate` and list it here."""

KINDS = {
    "fake_ensemble": "fake_ensemble.FakeEnsemble",
    "known_answer": "known_answer.KnownAnswer",
    "leakage": "leakage.Leakage",
    "noise_floor": "noise_floor.NoiseFloor",
    "pooled_recovery": "pooled_recovery.PooledRecovery",
}
