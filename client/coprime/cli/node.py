"""`coprime node`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from coprime.cli.options import Address, Home, Json, KeepPrivate, KeyFile, Rpc, given, group
from coprime.cli.output import acting, report, reporting, table

app = group("Make, run and check a member's node.")


@app.command()
def init(
    home: Home,
    name: Annotated[str, Option(help="Up to 32 lower-case letters, digits and hyphens.")],
    consortium: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The consortium file, to join.")
    ] = None,
    role: Annotated[str, Option(help="hospital, trustee or researcher.")] = "hospital",
    found: Annotated[bool, Option("--found", help="Found a consortium, and host its hub.")] = False,
    rpc: Rpc = None,
    hub: Annotated[str | None, Option(metavar="HOST:PORT", help="Where the Flower hub is.")] = None,
    confirmations: Annotated[
        int | None,
        Option(min=0, metavar="N", help="With --found: blocks to wait. The default is 2."),
    ] = None,
    address: Address = None,
    budget: Annotated[
        float | None, Option(metavar="EPSILON", help="Each patient's lifetime ε. The default is 8.")
    ] = None,
    key_file: KeyFile = None,
    monitor_port: Annotated[
        int | None, Option(metavar="PORT", help="For /healthz and /metrics. The default is 9470.")
    ] = None,
    keep_private: KeepPrivate = None,
    json: Json = False,
) -> None:
    """Make a member's home: join with a consortium file, or found a consortium."""
    if found == bool(consortium) or (found and not (rpc and hub)):
        raise typer.BadParameter("give a consortium file, or else --found with --rpc and --hub.")
    if confirmations is not None and not found:
        raise typer.BadParameter("the founder sets it.", param_hint="--confirmations")
    from coprime.member import Member

    settings = given(
        rpc=rpc,
        hub=hub,
        confirmations=confirmations,
        address=address,
        lifetime_epsilon=budget,
        key_file=key_file,
        monitor_port=monitor_port,
        keep_private=keep_private,
    )
    with reporting():
        if consortium:
            member = Member.init(home, name, role, consortium=consortium, **settings)
            step = f"Give a voter your card: coprime member card --home {home} > {name}.card"
        else:
            member = Member.found(home, name, role, **settings)
            step = f"Give {member.consortium_file} to those who will join."
    facts = {
        "home": member.home,
        "key_file": member.key_file,
        "consortium_file": member.consortium_file,
        "consortium_fingerprint": member.fingerprint,
    }
    lines = [
        f"{name} has its home in {member.home}.",
        f"The consortium's fingerprint is {member.fingerprint}.",
        f"The home cannot be opened without {member.key_file}.",
        f"Start a key backup: coprime node backup FILE --recovery-key FILE --home {home}",
        step,
        f"Start the daemon: coprime node run --home {home}",
    ]
    report(json, facts, lines)


@app.command()
def run(
    home: Home,
    relay_folder: Annotated[
        Path | None, Option(metavar="DIR", help="Leave the relay to `coprime node relay DIR`.")
    ] = None,
) -> None:
    """Run the daemon until SIGTERM or Ctrl-C. It logs JSON lines to standard error."""
    from coprime_node.service import logs

    logs.configure()
    with acting(home) as member:
        member.run(relay_folder)


@app.command()
def relay(folder: Annotated[Path, Argument(metavar="DIR")]) -> None:
    """Run a daemon's SuperNode and executor, as a user that cannot read its home."""
    from coprime.member import Member
    from coprime_node.service import logs

    logs.configure()
    with reporting():
        Member.relay(folder)


@app.command()
def status(home: Home, json: Json = False) -> None:
    """Say what is wrong and how to fix it. Exits with 1 if anything is."""
    with acting(home) as member:
        found = member.status()
    rows = [(f.name, "ok" if f.ok else "PROBLEM", f"{f.detail} {f.fix}") for f in found.findings]
    report(json, found, [*table(["Check", "State", "Detail"], rows, ""), *found.decisions])
    if not found.ok:
        raise typer.Exit(1)


@app.command()
def selftest(
    _home: Annotated[Path | None, Option("--home", hidden=True)] = None, json: Json = False
) -> None:
    """Check the RNS encoder against the vectors that the RTL produced."""
    from coprime.member import Member

    with reporting():
        count = Member.selftest()
    report(json, {"vectors": count}, [f"The encoder matches the RTL on all {count:,} vectors."])
