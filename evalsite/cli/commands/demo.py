import click

from evalsite.cli import playing
from evalsite.cli.common import json_option, open_project, print_json, project_option
from evalsite.examples import faq_bot
from evalsite.startup import start


@click.command("demo")
@click.option("--no-serve", is_flag=True, help="Stop after the runs, without serving the pages.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(1, 65535), default=8080, show_default=True, help="The port."
)
@project_option
@json_option
def command(no_serve: bool, host: str, port: int, project_name: str, as_json: bool) -> None:
    """Evaluate a packaged FAQ bot and an agent, with no key or network; then serve the pages."""
    start(server=not no_serve)
    project = open_project(project_name, create=True)
    from evalsite.cli.tour import take_tour
    from runs.results.summaries import summary_of

    with faq_bot.serving() as url:
        runs = []
        for run in take_tour(project, url):
            runs.append(run)
            if not as_json:
                playing.print_readable(run, summary_of(run))
        if as_json:
            print_json([summary_of(run) for run in runs])
        if not no_serve:
            from evalsite.cli.commands.serve import serve_site

            serve_site(host, port, worker=True, landing=f"/p/{project.name}/")
