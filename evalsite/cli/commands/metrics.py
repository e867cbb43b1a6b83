import click
import msgspec

from evalsite.cli.common import json_option, open_project, print_json, project_option


@click.command()
@click.argument("type_", metavar="[TYPE]", required=False)
@click.option("--provider", metavar="NAME", help="For a provider's metric, the provider.")
@project_option
@json_option
def command(type_: str | None, provider: str | None, project_name: str, as_json: bool) -> None:
    """List the metrics, or show one's inputs, settings and outputs."""
    project = open_project(project_name, create=project_name == "default")
    from rich.console import Console
    from rich.markdown import Markdown

    from evalsite.core.targets.failures import excerpt
    from metrics.listing import catalog_entries, find_entry
    from metrics.models import ProviderMetric
    from metrics.reference import as_markdown, example_for

    entries = catalog_entries(ProviderMetric.objects.filter(provider__project=project))
    entry = find_entry(entries, type_, provider) if type_ else None
    if as_json:
        print_json(msgspec.to_builtins(entry or entries))
    elif entry:
        Console().print(Markdown(as_markdown(entry)))
        click.echo(example_for(entry))
    else:
        for each in entries:
            outputs = ", ".join(output.name for output in each.outputs)
            kind = excerpt(each.provider or each.kind)
            click.echo(f"{excerpt(each.id):31} {kind:11} {excerpt(outputs)}")
    shown = [entry] if entry else entries
    if hint := next((each.install_hint for each in shown if each.install_hint), None):
        click.echo(hint, err=True)
