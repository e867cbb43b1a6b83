import os
from urllib.parse import urlencode

import click

from evalsite.cli.common import local_actor, prometheus_port_option
from evalsite.startup import start

DEFAULT_PROCESSES = 2
DEFAULT_THREADS = 8
ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


@click.command("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="EVALSITE_HOST",
    show_default=True,
    help="The address to listen on.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    envvar="EVALSITE_PORT",
    show_default=True,
    help="The port to listen on. 0 takes any free one.",
)
@click.option("--no-worker", is_flag=True, help="Leave runs to `evalsite worker`.")
@click.option(
    "--processes",
    type=click.IntRange(1, 64),
    default=DEFAULT_PROCESSES,
    envvar="EVALSITE_WEB_PROCESSES",
    show_default=True,
    help="Processes that answer requests.",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 256),
    default=DEFAULT_THREADS,
    envvar="EVALSITE_WEB_THREADS",
    show_default=True,
    help="Requests that each process answers at once.",
)
@prometheus_port_option
def command(
    host: str, port: int, no_worker: bool, processes: int, threads: int, prometheus_port: int
) -> None:
    """Serve the pages and the API, with a worker."""
    start(server=True)
    from evalsite.operations.exporter import start_exporter

    start_exporter(host, prometheus_port)
    serve_site(host, port, worker=not no_worker, processes=processes, threads=threads)


def serve_site(
    host: str,
    port: int,
    *,
    worker: bool = True,
    landing: str = "/",
    processes: int = DEFAULT_PROCESSES,
    threads: int = DEFAULT_THREADS,
) -> None:
    """Serve until told to stop, then exit. The sign-in link leads to `landing`.

    If Django is started already, it must have been with `server=True`.
    """
    start(server=True)
    from django.conf import settings

    from evalsite.accounts.users import first_link
    from evalsite.listening import address_of, listen
    from evalsite.web.serving import Server

    listener = listen(host, port)
    os.environ["EVALSITE_HOST"] = host  # tells the guards on targets whether others can reach us
    local = address_of(listener, ANY_ADDRESS.get(host, host))
    address = settings.PUBLIC_URL or local
    link = first_link(actor=local_actor())

    def announce() -> None:
        click.echo(f"Serving evalsite at {local}" + ("" if address == local else f" for {address}"))
        if link:
            query = "" if landing == "/" else f"?{urlencode({'next': landing}, safe='/')}"
            click.echo(f"Sign in: {address}{link}{query}")

    Server(listener, processes=processes, threads=threads, worker=worker, announce=announce).run()
