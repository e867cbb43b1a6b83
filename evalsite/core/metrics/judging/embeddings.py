"""The embeddings model for a metric that needs one, where none is set up."""

import msgspec

from evalsite.core.protocols.embeddings import BESIDE_JUDGE
from evalsite.core.targets.spec import TargetSpec

DEFAULT_EMBEDDINGS_MODEL = "text-embedding-ada-002"


def on_same_server(judge: TargetSpec, model: str) -> TargetSpec:
    """It keeps the judge's name, and so shares its limits."""
    return msgspec.structs.replace(
        judge, name=judge.display_name, model=model, price=None, params={BESIDE_JUDGE: True}
    )
