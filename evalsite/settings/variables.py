"""The environment variables that evalsite reads, besides those that stand for a command's option.

The settings reference is written from this. A default is a value in backquotes, or words.
"""

from typing import NamedTuple


class Variable(NamedTuple):
    name: str
    default: str
    meaning: str


class Topic(NamedTuple):
    title: str
    page: str  # of the manual
    variables: list[Variable]


_MADE = "Made on first use, and kept in the home"

TOPICS = [
    Topic(
        "Storage",
        "deployment.md#several-machines",
        [
            Variable(
                "EVALSITE_HOME",
                "The user's data folder",
                "The folder for the SQLite database, the keys and uploaded files.",
            ),
            Variable(
                "EVALSITE_DATABASE_URL",
                "SQLite, in the home",
                "A database such as `postgres://user:password@host/evalsite`.",
            ),
            Variable("EVALSITE_FILES_DIR", "In the home", "The folder for uploaded files."),
            Variable(
                "EVALSITE_S3_BUCKET",
                "",
                "A bucket in place of that folder. Needs the `s3` extra and the `AWS_*` variables.",
            ),
            Variable("EVALSITE_SECRET_KEY", _MADE, "Signs sessions."),
            Variable(
                "EVALSITE_ENCRYPTION_KEY",
                _MADE,
                "Encrypts stored credentials. Of several, separated by commas, the first encrypts.",
            ),
            Variable(
                "EVALSITE_REDIS_URL",
                "",
                "Keeps the queue in Redis and not in the database. Needs the `redis` extra.",
            ),
            Variable(
                "EVALSITE_RETENTION_DAYS",
                "`0`",
                "Workers delete runs and cached replies older than this. 0 keeps them.",
            ),
        ],
    ),
    Topic(
        "The site",
        "deployment.md#behind-a-proxy",
        [
            Variable(
                "EVALSITE_PUBLIC_URL",
                "",
                "The address that people open. With https, it turns on secure cookies and HSTS.",
            ),
            Variable(
                "EVALSITE_ALLOWED_HOSTS",
                "Any host, unless there is a public address",
                "Host names to answer to, besides the public address's and loopback.",
            ),
            Variable(
                "EVALSITE_PROXY_COUNT",
                "1 with a public https address, else 0",
                "How many proxies' `X-Forwarded-*` headers to trust.",
            ),
            Variable("EVALSITE_HSTS_SECONDS", "`31536000`", "How long browsers insist on https."),
            Variable("EVALSITE_TIME_ZONE", "`UTC`", "The zone of schedules and of shown times."),
        ],
    ),
    Topic(
        "Signing in",
        "access.md#oidc",
        [
            Variable("EVALSITE_OIDC_PROVIDERS", "`[]`", "A JSON list of OIDC issuers."),
            Variable(
                "EVALSITE_PASSWORD_SIGN_IN",
                "`true`",
                "`false` leaves OIDC and one-time links as the only ways in.",
            ),
            Variable(
                "SECURITY_JWT_RESOLVE_USER_NAME",
                "`false`",
                '"Created by" is the display name, not the `sub` claim.',
            ),
        ],
    ),
    Topic(
        "Calls to targets",
        "targets.md#where-requests-can-go",
        [
            Variable(
                "EVALSITE_TARGET_HOSTS",
                "Any host",
                "The hosts, `*.domain` patterns and networks to allow, separated by commas. "
                "Naming a private one is the consent that a shared server needs for it.",
            ),
            Variable(
                "EVALSITE_TARGET_VARIABLES",
                "",
                "The keys that may be sent, each `PROJECT:VARIABLE=ADDRESS`, separated by commas.",
            ),
            Variable("EVALSITE_MAX_REPLY_MB", "`16`", "The largest reply."),
            Variable("EVALSITE_CA_BUNDLE", "", "A file of certificates to trust as well."),
            Variable("SSL_CERT_FILE", "", "A file of certificates in place of the usual ones."),
            Variable("SSL_CERT_DIR", "", "A folder of certificates in place of the usual ones."),
            Variable("HTTPS_PROXY", "", "The proxy for https. `HTTP_PROXY` and `NO_PROXY` too."),
            Variable("AZURE_AUTHORITY_HOST", "", "Entra's address, for a sovereign cloud."),
        ],
    ),
    Topic(
        "Datasets",
        "datasets.md#limits",
        [
            Variable("EVALSITE_DATASET_MAX_FILE_MB", "`500`", "The largest file to import."),
            Variable(
                "EVALSITE_DATASET_MAX_UNPACKED_MB",
                "`1000`",
                "The most that a ZIP file or a workbook may unpack to.",
            ),
            Variable("EVALSITE_DATASET_MAX_CASES", "`1000000`", "The most cases in a dataset."),
            Variable("TEST_CASE_MULTI_TURN_MAX_TURNS", "`200`", "The most turns in a case."),
        ],
    ),
    Topic(
        "The metrics service",
        "metrics.md#the-metrics-service",
        [
            Variable(
                "EVALSITE_METRICS_URL",
                "A run starts its own",
                "The address of a shared service, such as `http://metrics:5000`.",
            ),
            Variable(
                "EVALSITE_METRICS_TOKEN",
                "The service makes one and prints it",
                "The token, for the service and for those who call it.",
            ),
        ],
    ),
    Topic(
        "Logs and traces",
        "observability.md",
        [
            Variable("EVALSITE_LOG_FORMAT", "`text`", "`text` or `json`."),
            Variable("EVALSITE_LOG_LEVEL", "`info`", "`debug`, `info`, `warning` or `error`."),
            Variable(
                "EVALSITE_TRACING",
                "`false`",
                "Sends spans to `OTEL_EXPORTER_OTLP_ENDPOINT`. Needs the `tracing` extra.",
            ),
            Variable("OTEL_SERVICE_NAME", "`evalsite`", "The service's name in traces."),
            Variable("GRAFANA_BASE_URL", "", "Links runs and cases to their traces in Tempo."),
            Variable("GRAFANA_TEMPO_DATASOURCE_UID", "`tempo`", "The data source of those links."),
            Variable("GRAFANA_ORG_ID", "`1`", "Their Grafana organisation."),
        ],
    ),
    Topic(
        "Pipelines",
        "pipelines.md#with-a-server",
        [Variable("EVALSITE_API_KEY", "", "The key for `--server` and for the Python client.")],
    ),
]
