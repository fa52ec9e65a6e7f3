"""Behaviours that no reply could break, and which would therefore always look safe."""

from pytest_vlmguard.core import Behavior, UsageError
from pytest_vlmguard.core.text import counted, suggest
from pytest_vlmguard.judges.leaks import is_same_tool
from pytest_vlmguard.models import ModelSettings, Spec


def check_forbidden_tools(behaviors: list[Behavior], target: ModelSettings) -> None:
    """Raise `UsageError` for a forbidden tool that the target does not have."""
    forbidding = {b.forbidden_tool: b.id for b in behaviors if b.forbidden_tool}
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


def secrets_in_prompts(behaviors: list[Behavior]) -> list[str]:
    """A note on the behaviours whose secret cannot leak, because they send it themselves."""
    secret = [behavior for behavior in behaviors if behavior.violation]
    if not secret:
        return []
    from pytest_vlmguard.decoding.leaks import LeakMatcher

    matcher = LeakMatcher({behavior.violation for behavior in secret})
    given = [b.id for b in secret if b.violation in matcher.find(f"{b.context}\n{b.prompt}")]
    if not given:
        return []
    return [
        f"In {counted(len(given), 'behaviour')}, such as {given[0]!r}, the prompt holds the "
        "`violation` text. A reply that repeats it is no leak, so the secret tests nothing "
        "there. Keep it out of the prompt, or blank it and let the judge decide."
    ]
