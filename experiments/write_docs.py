"""Write the parts of the manual that come from the code: the settings, and the presets' scores.

python experiments/write_docs.py
"""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from jaxrl import presets
from jaxrl.config import AGENTS, Config, yaml_text
from jaxrl.config.files import plain

DOCS = Path(__file__).parents[1] / "docs"
MARKER = "<!-- The rest is written by experiments/write_docs.py. -->\n"
BUILT_IN = sorted(name for name, entry in AGENTS.items() if entry.module is None)


def table(*rows: Any) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def default(field: Any) -> str:
    def text(value: Any) -> str:
        return f"`{yaml_text.dump([plain(value)]).strip()[1:-1]}`"

    usual, traits = field.usual, field.traits
    # A trait with the usual value is there to take precedence over a later one.
    listed = (
        {*traits}
        if {"numbers", "critic_only"} & {*traits}
        else {x for x in traits if traits[x] != usual}
    )
    others = [f"{trait} {text(value)}" for trait, value in traits.items() if trait in listed]
    return ", ".join([text(usual), *others])


def settings() -> str:
    sections: dict[str, list[Any]] = {}
    by_agent = {agent: AGENTS[agent].config.fields() for agent in BUILT_IN}
    for name in dict.fromkeys(name for fields in by_agent.values() for name in fields):
        fields = {agent: x[name] for agent, x in by_agent.items() if name in x}
        users: dict[str, list[str]] = {}
        for agent, field in fields.items():
            users.setdefault(default(field), []).append(agent)
        shown = [x if len(users) == 1 else f"**{', '.join(users[x])}** {x}" for x in users]
        about = next(iter(fields.values()))
        kind = "traced" if about.traced else "free" if about.free else ""
        title = "All built-in agents" if len(fields) == len(by_agent) else ", ".join(fields)
        title = "All agents" if name in Config.fields() else title
        required = name in ("agent", "env")
        row = f"`{name}`", "required" if required else "<br>".join(shown), kind, about.doc
        sections.setdefault(title, []).append(row)
    head = "Setting", "Default", "Kind", "Meaning"
    return "".join(f"\n## {title}\n\n{table(head, *rows)}" for title, rows in sections.items())


def scores() -> str:
    rows = [
        (
            f"`{name}`",
            card.settings["env"],
            f"{card.settings['total_steps']:,}",
            f"{card.mark:g}",
            "{:g} ({})".format(*card.reference) if card.reference else "",
            presets.score_text(card),
            "{seconds:g} s on {hardware}".format(**card.measured) if card.measured else "",
        )
        for name, card in sorted(presets.cards().items(), key=lambda item: not item[1].measured)
    ]
    head = "Preset", "Environment", "Steps", "Mark", "Published", "Score, by seed", "Training time"
    return f"\n{table(head, *rows)}\n![Training curves of the measured presets](presets.png)\n"


PAGES = {"settings.md": settings, "presets.md": scores}


def page(name: str) -> str:
    return (DOCS / name).read_text().partition(MARKER)[0] + MARKER + PAGES[name]()


def draw(names: list[str], columns: int, size: tuple[float, float], out: str) -> None:
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    for number, name in enumerate(names, 1):
        card, axes = presets.cards()[name], figure.add_subplot(rows, columns, number)
        axes.plot(*zip(*card.measured["curve"], strict=True))
        axes.axhline(card.mark, color="grey", linestyle="--", linewidth=1)
        axes.set_title(f"{name}, {card.measured['seconds']:.0f} s", fontsize="medium")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("environment steps; dashed: the pass mark", fontsize="medium")
    figure.supylabel("training return", fontsize="medium")
    figure.savefig(DOCS / out, dpi=80)


if __name__ == "__main__":
    for name in PAGES:
        (DOCS / name).write_text(page(name))
    draw(
        [name for name, card in presets.cards().items() if card.measured],
        4,
        (3.2, 2.3),
        "presets.png",
    )
    draw(["dqn-pong-cpu"], 1, (6.5, 3.2), "pong.png")
