"""The playground's prompts, each a variant as it is being typed."""

from dataclasses import dataclass

from django.http import QueryDict
from msgspec.structs import replace

from evalsite.core.cases.cells import parse_json
from evalsite.core.spec import Definition, Variant
from evalsite.errors import InvalidInput
from evalsite.jsontext import storable, to_json

PARTS = ("name", "system", "prompt", "params", "origin")


@dataclass
class Prompt:
    name: str
    system: str
    prompt: str
    params: str = ""
    origin: str = ""  # the stored variant that it began as
    error: str = ""

    @classmethod
    def of(cls, spec: Definition, name: str) -> "Prompt":
        variant = spec.variants.get(name, Variant())
        last, params = variant.chain(spec.requests)[-1], to_json(variant.params)
        texts = (_as_typed(each or "") for each in (last.system, last.prompt))
        return cls(name or "current", *texts, params if variant.params else "", name)  # type: ignore[call-arg]

    def variant(self, spec: Definition) -> Variant:
        """What was left alone stays as it is stored, or stays the suite's own."""
        stored = spec.variants.get(self.origin)
        variant = replace(stored or Variant(), params=self._params())
        opened = Prompt.of(spec, self.origin if stored else "")
        changes = {"system": self.system} if self.system != opened.system else {}
        if self.prompt != opened.prompt or (self.prompt and not stored):
            changes["prompt"] = self.prompt
        if not changes.get("prompt", "x").strip():
            raise InvalidInput("The prompt is empty.")
        if variant.requests:
            *earlier, last = variant.requests
            return replace(variant, requests=[*earlier, *Variant(**changes).chain([last])])  # type: ignore[arg-type]
        return replace(variant, **changes)

    def _params(self) -> dict[str, object]:
        try:
            params = parse_json(self.params) if self.params.strip() else {}
        except ValueError as error:
            raise InvalidInput(f"The params are not valid JSON: {error}.") from None
        if not isinstance(params, dict):
            raise InvalidInput('Params are an object, such as {"temperature": 0}.')
        return params


def _as_typed(text: str) -> str:
    return storable(text).replace("\r\n", "\n")


def stored_prompts(spec: Definition) -> list[Prompt]:
    """With no variants, the suite's prompt and a copy to change."""
    prompts = [Prompt.of(spec, name) for name in spec.chains]
    return prompts if spec.variants else with_copy(prompts)


def posted_prompts(posted: QueryDict) -> list[Prompt]:
    columns = zip(*(posted.getlist(part) for part in PARTS), strict=False)
    return [Prompt(name.strip(), *map(_as_typed, rest)) for name, *rest in columns]


def with_copy(prompts: list[Prompt]) -> list[Prompt]:
    last, taken = prompts[-1], {each.name for each in prompts}
    names = (f"prompt-{number}" for number in range(len(prompts) + 1, 2 * len(prompts) + 2))
    name = next(each for each in names if each not in taken)
    return [*prompts, Prompt(name, last.system, last.prompt, last.params, last.origin)]
