"""Runs schemathesis against a server of its own, looking for a 500 or a reply off the schema.

python -m tests.benchmarks.api_fuzz [--database-url URL] [options of `schemathesis run`]
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import pairwise

import httpx

from tests.benchmarks.harness import scratch_home, web_server
from tests.crawl import api_paths, crawl_api
from tests.fixtures.model_server import ModelServer

SCHEMATHESIS = ["uv", "tool", "run", "schemathesis@4.32.5"]
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
OPTIONS = ["--checks", CHECKS, "--seed", "1", "--max-examples", "20", "--continue-on-failure"]
OPTIONS += ["--no-shrink", "--suppress-health-check", "all", "--request-timeout", "120"]
MODEL_URL = "http://model.invalid/v1"
CSRF_TOKEN = "a" * 32


def confine(model):
    """Whatever address is made up, one host is allowed, and its proxy is the scripted model."""
    model.url = MODEL_URL
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(EVALSITE_TARGET_HOSTS="model.invalid", all_proxy=model.origin)


def fill_database(model):
    """Gives the headers of an operator's session."""
    from django.contrib.auth.models import User
    from rest_framework.test import APIClient

    from evalsite.accounts.projects import ensure_project
    from runs.engine.local import play_here
    from runs.models import Run
    from tests.browser.marked_site import populate

    def play(run):
        Run.objects.filter(pk=run.pk).update(local=True)
        play_here(Run.objects.get(pk=run.pk))

    api = APIClient()
    api.default_format = "json"
    api.force_login(User.objects.create_superuser("operator"))
    populate(ensure_project("default", actor="fuzz"), api, model, play)
    api.post("/api/v1/projects/default/members", {"user": "operator", "role": "owner"})
    api.post("/api/v1/keys", {"name": "fuzz", "role": "viewer"})
    cookies = f"evalsite_session={api.cookies['evalsite_session'].value}; csrftoken={CSRF_TOKEN}"
    return {"Cookie": cookies, "X-CSRFToken": CSRF_TOKEN}


def real_ids(client):
    """A configuration with ids and addresses that exist, so that calls get past the lookup."""
    ids = {}
    for url, reply in crawl_api(client.get):
        if reply.text.startswith('{"count"') and (rows := reply.json()["results"]):
            ids[url.rpartition("/")[2]] = rows[0].get("number", rows[0].get("id"))
    bodies = {"url": MODEL_URL, "suite": ids["suites"], "run": ids["runs"]}
    yield "[parameters]\n" + "".join(f'"body.{key}" = "{id}"\n' for key, id in bodies.items())
    for path in api_paths(client.get):
        holders = [(ids.get(a), b[1:-1]) for a, b in pairwise(path.split("/")) if "{" in b]
        values = [f'"path.{name}" = {json.dumps(id)}' for id, name in holders if id is not None]
        yield f'[[operations]]\ninclude-path = "{path}"\nparameters = {{{", ".join(values)}}}\n'


def fuzz(origin, headers, folder, env, options):
    with httpx.Client(base_url=origin, headers=headers, trust_env=False, timeout=120) as client:
        (folder / "schemathesis.toml").write_text("\n".join(real_ids(client)))
    command = [*SCHEMATHESIS, "run", f"{origin}/api/v1/schema", *OPTIONS, *options]
    command += [f"--header={name}: {value}" for name, value in headers.items()]
    # What destroys comes last, so that the other calls find their objects.
    rounds = (["--exclude-method", "DELETE"], ["--include-method", "DELETE"])
    return max(subprocess.run(command + each, cwd=folder, env=env).returncode for each in rounds)


def main():
    from evalsite.startup import start

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database-url", default="")
    arguments, options = parser.parse_known_args()
    with scratch_home(arguments.database_url) as (folder, env), ModelServer() as model:
        os.environ.update(env)
        confine(model)
        start(server=True)
        headers = fill_database(model)
        with web_server(os.environ) as (origin, _):
            sys.exit(fuzz(origin, headers, folder, env, options))


if __name__ == "__main__":
    main()
