"""What `evaluate` returns."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from html import escape
from typing import Any, Self

from evalsite.core import wording
from evalsite.core.summary import PASSED, Summary, TargetSummary
from evalsite.core.wording import figure, one_line, span
from evalsite.errors import EvalsiteError

_COLOURS = {"pass": "#1a7f37", "better": "#1a7f37", "fail": "#cf222e", "worse": "#cf222e"}
_LEFT = 'style="text-align: left; padding: 0.2em 0.6em"'


class Report(Summary, dict=True):
    """A run's summary, with its keys as attributes."""

    @classmethod
    def from_engine(cls, result: dict[str, Any], options: dict[str, Any]) -> Self:
        report = cls.from_json(result["summary"])
        if options.get("server"):
            access: Any = {key: options.get(key) for key in ("server", "api_key", "project")}
            export = partial(_export_from_server, report.id, **access)
        else:
            export = partial(_export, report.id, result["project"], dict(os.environ), os.getcwd())  # noqa: PTH109
        vars(report).update(_text=result["text"], _url=result["url"], _export=export)
        return report

    @property
    def url(self) -> str:
        """The run's page. For a run on this machine, `evalsite serve` shows it."""
        return vars(self)["_url"]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each step, as in `evalsite export --format jsonl`."""
        export: Callable[[], bytes] = vars(self)["_export"]
        return [json.loads(line) for line in export().splitlines()]

    def assert_passed(self) -> None:
        """Raises AssertionError, with the summary, unless the exit code is 0."""
        __tracebackhide__ = True  # pytest then points at the caller
        if self.exit_code != PASSED:
            raise AssertionError(f"{self._headline()}\n\n{self}")

    def _headline(self) -> str:
        """One line that stands alone, since pytest's summary shows no more."""
        running = (each for each in self.targets if not each.dropped)
        target = min(running, key=lambda each: (each.verdict == "pass", each.score or 0))
        failed = [t.comparison for t in self.targets if t.comparison and t.comparison.exit_code]
        if failed and self.verdict in ("pass", None):
            return f"{self.suite}: {failed[0].verdict.upper()}. {failed[0].sentence}"
        verdict = (self.verdict or "could not tell").upper()
        interval = f" (95% interval {span(target.interval)})" if target.interval else ""
        return f"{self.suite}: {verdict}, with a score of {figure(target.score)}{interval}"

    def __str__(self) -> str:
        return f"{vars(self)['_text']}\n\n{self.url}"

    __repr__ = __str__

    def _repr_html_(self) -> str:
        facts = f"{self.status}, {wording.count(self.cases.selected, 'case')}"
        link = f'<a href="{escape(self.url)}" target="_blank">run {self.id[:8]}</a>'
        parts = [f"<p><b>{escape(self.suite)}</b> {link}, {facts}, cost {wording.money(self.cost)}"]
        parts += [f"<br>{escape(self.stop_message)}"] if self.stop_message else []
        parts.append("</p>")
        if self.ranking:
            parts.append(f"<p><b>{escape(wording.ranking_sentence(self))}</b></p>")
            parts.append(_table(wording.RANKING_HEADINGS, wording.ranking_rows(self)))
        parts += (part for target in self.targets for part in self._html_of(target))
        return f"<div>{''.join(parts)}</div>"

    def _html_of(self, target: TargetSummary) -> Iterator[str]:
        interval = f" (95% interval {span(target.interval)})" if target.interval else ""
        reason = escape(wording.verdict_reason(target, self.threshold))
        yield f"<p><b>{escape(target.name)}</b> score <b>{figure(target.score)}</b>{interval}<br>"
        yield f"{_verdict(target.verdict)} {reason}"
        if comparison := target.comparison:
            yield f"<br>{_verdict(comparison.verdict)} {escape(comparison.sentence)}"
        yield "</p>"
        outputs = [
            (key, figure(each.mean), span(each.interval), f"{each.cases:,}")
            for key, each in target.outputs.items()
        ]
        yield _table(("Output", "Mean", "95% interval", "Cases"), outputs)
        errors = [(e.cause, f"{e.count:,}", one_line(e.example, 160)) for e in target.errors]
        yield _table(("Error", "Trials", "Example"), errors)
        worst = [(c.name, figure(c.score), one_line(c.preview, 160)) for c in target.worst_cases]
        yield _table(("Worst cases", "Score", "Answer"), worst)


def _verdict(verdict: str | None) -> str:
    colour = _COLOURS.get(verdict or "", "#9a6700")
    return f'<b style="color: {colour}">{(verdict or "no verdict").upper()}</b>'


def _table(head: tuple[str, ...], rows: list[Any]) -> str:
    def line(tag: str, cells: tuple[str, ...]) -> str:
        return f"<tr>{''.join(f'<{tag} {_LEFT}>{escape(each)}</{tag}>' for each in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', head)}</thead><tbody>{body}</tbody></table>" if rows else ""


def _export(run: str, project: str, environment: dict[str, str], folder: str) -> bytes:
    arguments = ["export", run, "--format", "jsonl", "--project", project]
    command = [sys.executable, "-P", "-m", "evalsite", *arguments]
    done = subprocess.run(command, capture_output=True, env=environment, cwd=folder)
    if done.returncode:
        raise EvalsiteError(done.stderr.decode(errors="replace").removeprefix("Error: ").strip())
    return done.stdout


def _export_from_server(run: str, server: str, api_key: str | None, project: str | None) -> bytes:
    from evalsite.client import Client

    with Client(server, api_key, project=project) as client:
        return b"".join(client.export(run, "jsonl"))
