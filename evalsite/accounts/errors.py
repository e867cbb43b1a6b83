from evalsite.errors import EvalsiteError


class NotSignedIn(EvalsiteError):
    code = "not_authenticated"
    status = 401


class ProviderUnreachable(EvalsiteError):
    code = "unavailable"
    status = 503
