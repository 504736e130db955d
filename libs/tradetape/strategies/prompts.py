"""Assembling prompts. Recorded runs hash what this module builds, so its output must never change.

Wording belongs in the strategy file, which each run pins. Nothing here adds a run id or the wall clock.
"""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from tradetape.events.calls import Message, Prompt
from tradetape.events.values import Decision
from tradetape.strategies.answers import SCHEMAS
from tradetape.strategies.graph import Output, Strategy

_OUR_TAGS = re.compile(r"<(?=\s*/?\s*(?:data|report)\b)", re.I)


class Section(Struct, frozen=True, kw_only=True):
    """What one block hands to the next. Without content, `text` says why not."""

    tag: Literal["data", "report"]
    title: str
    text: str
    has_content: bool = True


def compose(strategy: Strategy, identity: str, sections: Sequence[Section], task: str, output: Output) -> Prompt:
    quoted = [
        # Quoted text must not be able to close its own tag and speak as the prompt's author.
        f'<{each.tag} title="{each.title}">\n{_OUR_TAGS.sub("&lt;", each.text)}\n</{each.tag}>'
        for each in sections
    ]
    return Prompt(
        messages=(
            Message(role="system", content=f"{identity}\n\n{strategy.charter.strip()}"),
            Message(role="user", content="\n\n".join([*quoted, task.strip()])),
        ),
        schema=SCHEMAS[output],
    )


def repair(strategy: Strategy, prompt: Prompt, answer: str, problem: str) -> Prompt:
    # Providers refuse an empty assistant message, and a runaway answer could fill the context.
    said = Message(role="assistant", content=answer.strip()[:2000] or "(no answer)")
    again = Message(role="user", content=strategy.repair.strip().replace("{problem}", problem))
    return replace(prompt, messages=(*prompt.messages, said, again))


def describe(decision: Decision) -> str:
    """A typed answer as later agents, and people, read it."""
    lines = {
        "Rating": decision.rating,
        "Entry": decision.entry,
        "Stop": decision.stop,
        "Target": decision.target,
        "Horizon": decision.horizon and f"{decision.horizon} bars",
    }
    return "".join(f"{label}: {value}\n" for label, value in lines.items() if value) + f"\n{decision.thesis}"
