"""What a run would take in calls, money and time, before it is started."""
