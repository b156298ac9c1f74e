"""What operators ask of a running fabric: its status, proofs, traces, diagnoses and forecasts."""
