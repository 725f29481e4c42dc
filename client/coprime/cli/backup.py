"""`coprime node backup` and `coprime node restore`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from coprime.cli.options import Address, Home, Json, KeyFile, Rpc, given
from coprime.cli.output import acting, report, reporting


def backup(
    home: Home,
    file: Annotated[Path | None, Argument(metavar="[FILE]", help="On another disk.")] = None,
    recovery_key: Annotated[
        Path | None, Option(metavar="FILE", help="It is drawn if there is no such file.")
    ] = None,
    json: Json = False,
) -> None:
    """Write an encrypted key backup, which the daemon then refreshes on every change."""
    with acting(home) as member:
        kept = member.backup(file, recovery_key)
    lines = [
        f"The key backup in {kept} is up to date, and the daemon will keep it so.",
        *[f"Move {recovery_key} off this machine. Only a restore needs it, and it has no copy."]
        * bool(recovery_key),
    ]
    report(json, {"backup": kept, "recovery_key": recovery_key}, lines)


def restore(
    home: Home,
    file: Annotated[Path, Argument(metavar="FILE", help="The key backup.")],
    recovery_key: Annotated[Path, Option(metavar="FILE")],
    key_file: KeyFile = None,
    rpc: Rpc = None,
    address: Address = None,
    json: Json = False,
) -> None:
    """Make a lost home again, in an empty folder, from its key backup and the ledger."""
    from coprime.member import Member

    with reporting():
        settings = given(key_file=key_file, rpc=rpc, address=address)
        found = Member.restore(home, file, recovery_key, **settings)
    since = {
        "patients have been erased since the backup, and stay so.": found.erased,
        "later approvals are counted as spent.": found.charged,
        f"studies were under way, and {found.name} will not answer them.": found.shunned,
        "datasets are newer than the backup: add them again.": found.lost_datasets,
        "erasures are of patients whom the backup never had: order them again, with --absent.": (
            found.unknown_erasures
        ),
    }
    lines = [
        f"{found.name} is restored in {home}, with the keys of {found.datasets:,} datasets.",
        *(f"{count:,} {what}" for what, count in since.items() if count),
        f"Start the daemon, which rebuilds its shares: coprime node run --home {home}",
        "Then start a new backup: coprime node backup FILE --recovery-key FILE",
    ]
    report(json, found, lines)
