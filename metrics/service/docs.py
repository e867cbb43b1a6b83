"""The service's OpenAPI description, and Swagger UI over it, with no file from elsewhere."""

from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from evalsite import __version__
from evalsite.core.metrics.wire import Catalog, EvaluateReply, EvaluateRequest

TITLE = "evalsite metrics service"
SWAGGER_FILES = ("drf_spectacular_sidecar", "static/drf_spectacular_sidecar/swagger-ui-dist")
PAGE = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{TITLE}</title>
<link rel="icon" href="swagger/favicon-32x32.png">
<link rel="stylesheet" href="swagger/swagger-ui.css">
<div id="swagger"></div>
<script src="swagger/swagger-ui-bundle.js"></script>
<script src="docs.js"></script>
</html>"""
SCRIPT = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#swagger", validatorUrl: null});'
EXAMPLE = {"metric_name": "regex_match", "config": {"pattern": "Li.a"}, "input": {"actual": "Lima"}}


def docs_routes() -> list[BaseRoute]:
    async def description(_: Request) -> Response:
        return JSONResponse(_openapi())

    return [
        Route("/docs", HTMLResponse(PAGE), methods=["GET"]),
        Route("/docs.js", Response(SCRIPT, media_type="text/javascript"), methods=["GET"]),
        Route("/openapi.json", description),
        Mount("/swagger", StaticFiles(packages=[SWAGGER_FILES])),
    ]


def _openapi() -> dict[str, Any]:
    (catalog, request, reply), schemas = msgspec.json.schema_components(
        (Catalog, EvaluateRequest, EvaluateReply), ref_template="#/components/schemas/{name}"
    )
    evaluate = _operation("Score one set of inputs with one metric", reply)
    evaluate["requestBody"] = {
        "required": True,
        "content": {"application/json": {"schema": request, "example": EXAMPLE}},
    }
    evaluate["responses"]["422"] = {"description": "The request doesn't fit the metric's schemas."}
    health = _operation("Whether the service is up", {"type": "object"})
    health["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {"title": TITLE, "version": __version__},
        "paths": {
            "/metrics": {"get": _operation("List the metrics, with their schemas", catalog)},
            "/evaluate": {"post": evaluate},
            "/health": {"get": health},
        },
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(summary: str, reply: dict[str, Any]) -> dict[str, Any]:
    content = {"application/json": {"schema": reply}}
    return {"summary": summary, "responses": {"200": {"description": "OK", "content": content}}}
