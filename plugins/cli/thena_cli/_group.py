"""Plugins and subcommands of other distributions, which stay unimported until they are needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

T = TypeVar("T")

COMMANDS, AUTOMATIC = "thena.commands", "thena.auto"
PLUGINS = ("thena", AUTOMATIC)


def installed(*groups: str) -> dict[str, list[EntryPoint]]:
    """For each name in these entry-point groups, the entries that claim it."""
    from importlib.metadata import entry_points

    everything = entry_points()
    claims: dict[str, list[EntryPoint]] = {}
    for group in groups:
        for entry in everything.select(group=group):
            claims.setdefault(entry.name, []).append(entry)
    return dict(sorted(claims.items()))


def owner(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


class BrokenEntryError(click.ClickException):
    """An entry point that cannot be used. The message is the cause."""


def load(claims: list[EntryPoint], kind: type[T], called: str) -> T:
    if len(owners := sorted(set(map(owner, claims)))) > 1:
        raise BrokenEntryError(f"the name is claimed by {' and '.join(owners)}; uninstall one")
    try:
        loaded = claims[0].load()
    except (Exception, SystemExit) as error:
        from thena_cli._failures import Masker

        raise BrokenEntryError(Masker().shown(f"{type(error).__name__}: {error}")) from None
    if not isinstance(loaded, kind):
        raise BrokenEntryError(f"{claims[0].value} is not {called}")
    return loaded


def load_command(claims: list[EntryPoint]) -> click.Command:
    return load(claims, click.Command, "a click command")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list({**self.commands, **installed(COMMANDS)})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        if not (claims := installed(COMMANDS).get(cmd_name)):
            return None
        try:
            return load_command(claims)
        except BrokenEntryError as error:
            raise click.ClickException(
                f"The command {cmd_name!r} of {owner(claims[0])} is broken: {error.message}"
            ) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows = {name: each.get_short_help_str(70) for name, each in self.commands.items()}
        for name, claims in installed(COMMANDS).items():
            rows.setdefault(name, f"Added by {claims[0].module.partition('.')[0]}.")
        with formatter.section("Commands"):
            formatter.write_dl(list(rows.items()))
