"""Networks from files, and the variables and states that options name."""

import math
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import tunbridge as tb
from tunbridge.data.encoding import find_name, listed
from tunbridge.networks.formats import is_network_file
from tunbridge.reporting.situation import Network
from tunbridge.runtime.errors import InputError, suggestion

_ENDINGS = ".bif, .xml, .net, .xdsl or .uai, and maybe .gz"


def read_network(file: Path) -> Network:
    if is_network_file(file):
        found = tb.BayesianNetwork.read(file)
    else:
        try:
            found = tb.load(file)
        except InputError as error:
            hint = f" A network file ends in {_ENDINGS}." * (
                file.suffix != ".tb" and file.is_file()
            )
            raise InputError(f"{error}{hint}") from None
    return require_tables(found, file)


def require_tables(model: Any, file: Path) -> Network:
    if not isinstance(model, Network):
        raise InputError(f"{file} holds a {type(model).__name__}, which is not a network.")
    if isinstance(model, tb.BayesianNetwork) and not model.__sklearn_is_fitted__():
        raise InputError(f"The network in {file} has no tables: it was saved before it was fitted.")
    return model


def require_network_ending(path: Path | None, option: str) -> None:
    if path and not is_network_file(path):
        raise InputError(f"{option}: a network file ends in {_ENDINGS}; got {path.name!r}.")


def variable_named(net: Network, name: str, option: str) -> Hashable:
    if (found := find_name(name, net.variables_)) is None:
        nearest = suggestion(name, net.variables_)
        raise InputError(f"{option}: there is no variable {name!r}; {nearest}")
    return found


def variables_named(net: Network, names: Iterable[str], option: str) -> list[Hashable]:
    pieces = listed(names, net.variables_)
    return list(dict.fromkeys(variable_named(net, piece, option) for piece in pieces))


def assigned(
    net: Network, settings: Iterable[str], option: str, earlier: dict[Hashable, Any]
) -> dict[Hashable, Any]:
    """From each NAME=STATE. Both may hold `=`, so the first split that names a variable counts."""
    found = dict(earlier)
    for setting in settings:
        splits = [(setting[:k], setting[k + 1 :]) for k, c in enumerate(setting) if c == "="]
        if not splits:
            raise InputError(f"{option} takes NAME=STATE; got {setting!r}.")
        fitting = (split for split in splits if find_name(split[0], net.variables_) is not None)
        typed, text = next(fitting, splits[0])
        name = variable_named(net, typed, option)
        value = _value_of(net, name, text, option)
        if found.setdefault(name, value) != value:
            raise InputError(f"{option}: {name!r} is given as both {found[name]!r} and {value!r}.")
    return found


def _value_of(net: Network, name: Hashable, text: str, option: str) -> Any:
    variables = net._variables
    variable = variables.number(name)
    try:
        if states := variables.states[variable]:
            return states[variables.place(variable, text)]
        if math.isfinite(number := float(text)):
            return number
    except InputError as error:
        raise InputError(f"{option}: {error}") from None
    except ValueError:
        pass
    raise InputError(f"{option}: {name!r} is continuous, and needs a finite number; got {text!r}.")
