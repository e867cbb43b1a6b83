"""A transport that gives each request the token of the moment, or signs it."""

from evalsite.core.targets.addresses import region_in
from evalsite.core.targets.auth.tokens import Tokens
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.transport import Request, Response, Transport


def transport_to(endpoint: Endpoint, connections: int) -> Transport:
    if endpoint.tokens:
        return _SigningTransport(endpoint, endpoint.tokens, connections)
    return Transport(endpoint.spec.url, connections=connections, public_only=endpoint.public_only)


class _SigningTransport(Transport):
    def __init__(self, endpoint: Endpoint, tokens: Tokens, connections: int) -> None:
        spec = endpoint.spec
        super().__init__(spec.url, connections=connections, public_only=endpoint.public_only)
        self._endpoint, self._tokens = endpoint, tokens

    async def send(self, request: Request) -> Response:
        token = await self._tokens.current()
        response = await super().send(self._signed(request, token))
        is_expired = "ExpiredToken" in response.headers.get("x-amzn-errortype", "")
        if response.status != 401 and not is_expired:
            return response
        response.close()
        self._tokens.refused(token)
        return await super().send(self._signed(request, await self._tokens.current()))

    def _signed(self, request: Request, token: str) -> Request:
        auth = self._tokens.login.auth
        if auth.type != "aws":
            return request._replace(headers=request.headers | self._endpoint.headers_with(token))
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        # Only what no proxy changes is signed.
        kept = {k: v for k, v in request.headers.items() if k.startswith(("content-t", "x-amz"))}
        signed = AWSRequest(request.method, str(request.url), kept, request.content)
        region = auth.region or region_in(self._endpoint.spec.url)
        keys = Credentials(*token.split(":", 2))
        SigV4Auth(keys, auth.service or "bedrock", region).add_auth(signed)
        added = {name.lower(): value for name, value in signed.headers.items()}
        return request._replace(headers=request.headers | added)
