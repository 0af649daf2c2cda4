"""Tables of sepsis treatment decisions, from MIMIC and from ICU-Sepsis."""
