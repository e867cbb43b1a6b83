from dataclasses import dataclass, field

from evalsite.core.targets.spec import Auth


@dataclass(frozen=True)
class Login:
    """What a token is asked for with. Without a secret, it is the machine's own identity."""

    auth: Auth
    secret: str | None = field(repr=False)
    folder: str | None = None
    public_only: bool = False
