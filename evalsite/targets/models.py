from django.db import models

from evalsite.accounts.models import ProjectOwned


class Target(ProjectOwned):
    """A model, an application or agent, or an MCP toolset. A judge is a target too."""

    name = models.CharField(max_length=200)
    private = models.BooleanField(default=False, help_text="Written inline in one suite.")

    def __str__(self) -> str:
        return self.name
