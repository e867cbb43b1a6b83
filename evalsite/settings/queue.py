"""django-q2's settings."""

Q_CLUSTER = {"name": "evalsite", "orm": "default", "workers": 2, "timeout": 600, "retry": 660}
