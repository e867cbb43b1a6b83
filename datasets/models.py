from django.db import models

from evalsite.accounts.models import ProjectOwned


class Dataset(ProjectOwned):
    """A schema and its cases."""

    name = models.CharField(max_length=200)
    private = models.BooleanField(default=False)
    version = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.name
