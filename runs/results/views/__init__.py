"""The pages of results: a run, a case, a comparison and a suite's trends."""
