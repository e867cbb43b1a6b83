"""What a run's trials add up to: summaries, comparisons, trends, the gate and exports."""
