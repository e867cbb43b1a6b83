from django.db import models

from evalsite.accounts.models import ProjectOwned


class Suite(ProjectOwned):
    """Targets, a dataset, requests, metrics and score settings."""

    name = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.name
