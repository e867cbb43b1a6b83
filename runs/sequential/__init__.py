"""Stop when decided: a run that ends as soon as its comparison is settled."""
