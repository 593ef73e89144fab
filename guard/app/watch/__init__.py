"""Running unattended: schedules, drift, the gate and alerts."""
