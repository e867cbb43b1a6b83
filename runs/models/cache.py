from django.db import models

from evalsite.storage import OrderedJSONField


class CachedReply(models.Model):
    """A target's reply, kept for runs that ask to reuse replies."""

    project = models.ForeignKey("accounts.Project", models.CASCADE, related_name="+")
    key = models.CharField(max_length=64, unique=True)
    reply = OrderedJSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "cached replies"

    def __str__(self) -> str:
        return self.key
