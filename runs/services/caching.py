"""Empties the cache of replies."""

from datetime import timedelta

from django.utils import timezone

from evalsite.accounts import audit
from evalsite.accounts.models import Project
from runs.models import CachedReply


def clear_cache(project: Project, *, older_than_days: int = 0, actor: str) -> int:
    """Gives the number of replies removed. Runs keep their own copies."""
    before = timezone.now() - timedelta(days=older_than_days)
    removed, _ = CachedReply.objects.filter(project=project, created_at__lte=before).delete()
    audit.record(actor, "clear cache", project, replies=removed)
    return removed
