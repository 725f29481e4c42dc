"""`coprime member`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from coprime.cli.options import Home, Json, group
from coprime.cli.output import acting, listed, note, report, table

if TYPE_CHECKING:
    from coprime.members import Motion

app = group("Admit and suspend members, and rotate their keys, by vote.")


@app.command()
def card(
    home: Home,
    new_keys: Annotated[bool, Option("--new-keys", help="Draw new keys, for a rotation.")] = False,
    picture: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a card to print: PNG, JPEG or PDF.")
    ] = None,
    _json: Annotated[bool, Option("--json", hidden=True)] = False,
) -> None:
    """Print this member's public keys as JSON, to hand to a voter."""
    with acting(home) as member:
        own = member.members.card(new_keys=new_keys, picture=picture)
    typer.echo(own.model_dump_json(indent=2))
    note(f"The card's fingerprint is {own.fingerprint}. Read it to each voter before they vote.")
    if picture:
        note(f"Or print {picture} and give it to them, for `coprime member vote --card PHOTO`.")


@app.command()
def propose(
    home: Home,
    card: Annotated[Path | None, Argument(metavar="[CARD]", help="A member's card.")] = None,
    suspend: Annotated[str | None, Option(metavar="NAME", help="Propose a suspension.")] = None,
    photo: Annotated[
        Path | None,
        Option(metavar="FILE", help="Propose only if this printed card shows the same keys."),
    ] = None,
    json: Json = False,
) -> None:
    """Propose, and vote for, an admission, a rotation of keys or a suspension."""
    if bool(card) == bool(suspend) or (photo and suspend):
        raise typer.BadParameter("give either a card or --suspend NAME.")
    with acting(home) as member:
        members = member.members
        motion = (
            members.propose(card, photo=photo) if card else members.propose_suspension(str(suspend))
        )
    report(json, motion, _told(motion))


@app.command()
def vote(
    home: Home,
    motion: Annotated[str, Argument(help="Its number, or the name of its member.")],
    card: Annotated[
        Path | None,
        Option(metavar="PHOTO", help="Vote only if this printed card shows the motion's keys."),
    ] = None,
    json: Json = False,
) -> None:
    """Vote for a motion. To oppose one, do not vote."""
    with acting(home) as member:
        voted = member.members.vote(motion, card=card)
    checked = [f"The card in {card} shows the motion's keys."] * bool(card)
    report(json, voted, checked + _told(voted))


@app.command("list")
def list_(home: Home, json: Json = False) -> None:
    """List the members and the open motions."""
    with acting(home) as member:
        members, motions = member.members.list(), member.members.motions()
    rows = [(m.name, m.role, "active" if m.active else "suspended", m.fingerprint) for m in members]
    lines = table(["Member", "Role", "State", "Fingerprint"], rows, "")
    lines += [line for motion in motions for line in ("", *_told(motion))]
    report(json, {"members": members, "motions": motions}, lines)


def _told(motion: "Motion") -> list[str]:
    what = "give new keys to" if motion.action == "rotate" else motion.action
    subject = f"Motion {motion.number}, to {what} the {motion.role} {motion.member},"
    if motion.carried:
        return [f"{subject} is carried."]
    return [
        f"{subject} has {len(motion.votes)} of {motion.needed} votes: {listed(motion.votes)}.",
        f"The card's fingerprint is {motion.fingerprint}.",
        f"Other voters can run: coprime member vote {motion.number}",
    ]
