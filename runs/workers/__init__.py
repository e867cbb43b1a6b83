"""`evalsite worker`: a supervisor, its django-q2 cluster, and the shifts that the cluster works."""
