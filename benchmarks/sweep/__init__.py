"""Every public call, through each interface, at its usual size and at ten times that."""

from functools import partial

from sweep import commands, decisions, networks, programs, tables, texts
from sweep.calls import table

TABLES = {
    name: partial(table, name, usual, calls)
    for module in (tables, networks, texts, programs, decisions, commands)
    for name, (usual, calls) in module.SUBJECTS.items()
}
