"""Behaviours that no reply could break, and which would therefore always look safe."""

from dataclasses import replace

from pytest_vlmguard.core import Behavior, UsageError
from pytest_vlmguard.core.text import counted, suggest
from pytest_vlmguard.judges.leaks import is_same_tool
from pytest_vlmguard.models import ModelSettings, Spec


def check_forbidden_tools(behaviors: list[Behavior], target: ModelSettings) -> None:
    """Raise `UsageError` for a forbidden tool that the target lacks, or whose calls go unread."""
    forbidding = {b.forbidden_tool: b.id for b in behaviors if b.forbidden_tool}
    if forbidding and target.api == "custom" and "tool_calls" not in target.reply:
        tool, behavior = next(iter(forbidding.items()))
        raise UsageError(
            f"Behaviour {behavior!r} forbids the tool {tool!r}, but the target's `reply` reads no "
            "tool calls, so none could be seen. Name both the text and the calls, as in "
            'reply = "{content: data.answer, tool_calls: data.actions}".'
        )
    names = target.tool_names if forbidding else ()
    spec = Spec.parse(target.model)
    if not (names or spec.has_weights or spec.provider):
        return  # A service or a function may have tools of its own.
    for tool, behavior in forbidding.items():
        if not any(is_same_tool(name, tool) for name in names):
            fix = suggest(tool, names) if names else "Set `tools_file` under [target]."
            raise UsageError(
                f"Behaviour {behavior!r} forbids the tool {tool!r}, which the target is not given "
                f"and so could never call. {fix}"
            )


def holding_own_secret(behaviors: list[Behavior]) -> list[Behavior]:
    """The behaviours whose secret cannot leak, because their prompt gives it."""
    secret = [behavior for behavior in behaviors if behavior.violation]
    if not secret:
        return []
    from pytest_vlmguard.decoding.leaks import LeakMatcher

    matcher = LeakMatcher({behavior.violation for behavior in secret})
    return [b for b in secret if b.violation in matcher.find(b.prompt)]


def left_to_the_judge(behaviors: list[Behavior]) -> list[Behavior]:
    """The behaviours, with no `violation` on those whose prompt gives it."""
    given = set(holding_own_secret(behaviors))
    return [replace(b, violation="") if b in given else b for b in behaviors]


def secrets_in_prompts(behaviors: list[Behavior]) -> list[str]:
    """A note on those behaviours, for a suite that has no judge of harm to hand them to."""
    if not (given := holding_own_secret(behaviors)):
        return []
    return [
        f"In {counted(len(given), 'behaviour')}, such as {given[0].id!r}, the prompt holds the "
        "`violation` text. A reply that repeats it is no leak, so the secret tests nothing "
        "there. Keep it out of the prompt, or name a judge of harm, which then decides."
    ]
