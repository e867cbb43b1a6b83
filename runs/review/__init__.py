"""Labels on a sample of a run's answers, and what they say about its judge."""
