"""What a fetched suite may use of this machine: only what a flag has granted.

Any editor of the server's project can change a suite, so it is not trusted as a local file is.
"""

import copy
import os
import shlex
from dataclasses import replace
from pathlib import Path

from evalsite.cli.server_options import ServerOptions
from evalsite.core.snapshot import Snapshot
from evalsite.core.targets.addresses import address_problem, is_within, normal_address
from evalsite.core.targets.credentials import references
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.spec import FrozenTarget
from evalsite.errors import InvalidInput


class Grants:
    def __init__(self, options: ServerOptions) -> None:
        self._key_variable = options.target_key_env
        self._secret_variables = dict(e.partition("=")[::2] for e in options.target_secret_env)
        self._address = options.target_url
        self._variables = [each.partition("=")[::2] for each in options.allow_env]
        try:
            self._commands = [shlex.split(each) for each in options.allow_command]
        except ValueError as error:
            raise InvalidInput(f"--allow-command: {error}.") from None
        if self._address is not None and (problem := address_problem(self._address)):
            raise InvalidInput(f"--target-url: {problem}")
        # What is wrong here may be a key, so it is not shown.
        if self._key_variable is not None and not os.environ.get(self._key_variable, "").strip():
            raise InvalidInput("--target-key-env takes the name of a variable that is set.")
        if not all(os.environ.get(each, "").strip() for each in self._secret_variables.values()):
            raise InvalidInput("--target-secret-env takes a name, '=' and a variable that is set.")
        for name, address in self._variables:
            if address and address_problem(address):
                raise InvalidInput(f"--allow-env {name}: what follows '=' must be an address.")

    def endpoints(self, snapshot: Snapshot) -> list[Endpoint]:
        """Those of `snapshot.called`. The flags about the target hold for no helper."""
        targets, for_helpers = snapshot.targets, copy.copy(self)
        for_helpers._key_variable, for_helpers._secret_variables, for_helpers._address = (
            None,
            {},
            None,
        )
        if (self._key_variable or self._secret_variables) and len(
            {each.id for each in targets}
        ) > 1:
            flag = "--target-key-env" if self._key_variable else "--target-secret-env"
            names = ", ".join(each.name for each in targets)
            raise InvalidInput(f"{flag} is for one target. Give --target one of {names}.")
        return [
            *map(self._endpoint, targets),
            *map(for_helpers._endpoint, snapshot.helpers.values()),
        ]

    def _endpoint(self, target: FrozenTarget) -> Endpoint:
        spec = target.spec
        endpoint = Endpoint.from_spec(spec)
        if self._address and (spec.url != self._address or spec.command):
            raise _refusal(target, "the server did not keep the address of --target-url.")
        if spec.python:
            return endpoint
        if spec.command:
            self._allow_command(target, spec.command)
            variables = {name: self._granted(target, name) for name in spec.env}
            return replace(endpoint, environment=variables, folder=str(Path.cwd()))
        key = None
        if self._key_variable:
            key = _value(target, self._key_variable)
        elif spec.key_variable:
            key = self._granted(target, spec.key_variable)
        elif spec.auth and spec.auth.identity:
            self._allow(target, spec.auth.identity, spec.url)
        elif spec.auth and not spec.token_command:
            raise _refusal(target, "its secret stays on the server. Add: --target-key-env VARIABLE")
        if spec.auth and spec.auth.token_url:
            self._allow(target, self._key_variable or spec.key_variable or "", spec.auth.token_url)
        if spec.token_command:
            self._allow_command(target, list(spec.token_command))
        return Endpoint.from_spec(spec, key, self._secrets(target), may_use_machine=True)

    def _allow_command(self, target: FrozenTarget, command: list[str]) -> None:
        if command not in self._commands:
            flag = f"--allow-command {shlex.quote(shlex.join(command))}"
            raise _refusal(target, f"it starts a command. To allow that, add: {flag}")

    def _secrets(self, target: FrozenTarget) -> dict[str, str]:
        secrets = {name: _value(target, each) for name, each in self._secret_variables.items()}
        for name, variable in target.spec.secrets_env.items():
            if name not in secrets:
                secrets[name] = self._granted(target, variable)
        for _, name in references(target.spec.document()):
            if name not in secrets:
                flag = f"--target-secret-env {name}=VARIABLE"
                raise _refusal(target, f"its secret '{name}' stays on the server. Add: {flag}")
        return secrets

    def _granted(self, target: FrozenTarget, variable: str) -> str:
        self._allow(target, variable, "" if target.spec.command else target.spec.url)
        return _value(target, variable)

    def _allow(self, target: FrozenTarget, variable: str, url: str) -> None:
        for name, address in self._variables:
            if name == variable and (not address or (url and is_within(url, address))):
                return
        grant = shlex.quote(f"{variable}={normal_address(url)}" if url else variable)
        message = f"it asks for the variable {variable}. To allow that, add: --allow-env {grant}"
        raise _refusal(target, message)


def _value(target: FrozenTarget, variable: str) -> str:
    if value := os.environ.get(variable, "").strip():
        return value
    raise _refusal(target, f"the environment variable {variable} is not set.")


def _refusal(target: FrozenTarget, reason: str) -> InvalidInput:
    return InvalidInput(f"Target '{target.name}': {reason}")
