from rest_framework.routers import SimpleRouter


class Router(SimpleRouter):
    """Routes with no trailing slash. The middleware accepts one all the same."""

    def __init__(self) -> None:
        super().__init__(trailing_slash=False, use_regex_path=False)
