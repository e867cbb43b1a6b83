"""The REST API's settings."""

from evalsite import __version__

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["evalsite.web.api.authentication.CallerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["evalsite.web.api.formats.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["evalsite.web.api.formats.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": [
        "django_filters.rest_framework.DjangoFilterBackend",
        "evalsite.web.api.listing.Search",
        "evalsite.web.api.listing.Ordering",
    ],
    "DEFAULT_PAGINATION_CLASS": "evalsite.web.api.listing.Pagination",
    "DEFAULT_SCHEMA_CLASS": "evalsite.web.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "evalsite.web.api.errors.handle",
    # `?format=` belongs to the export routes.
    "URL_FORMAT_OVERRIDE": None,
}

SPECTACULAR_SETTINGS = {
    "TITLE": "evalsite",
    "DESCRIPTION": "Evaluate LLM models, agents and MCP tools, and learn whether a change is real.",
    "VERSION": __version__,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_SETTINGS": """{
        deepLinking: true,
        docExpansion: "none",
        filter: true,
        // Without the pages' session, with which a missing or revoked key would seem to work.
        requestInterceptor: (call) => (call.loadSpec ? call : { ...call, credentials: "omit" }),
    }""",
    "GET_LIB_DOC_EXCLUDES": "evalsite.web.api.views.undocumented_bases",
    # Enumerations stay inline, so that two fields called `status` need no names of their own.
    "POSTPROCESSING_HOOKS": [],
}
