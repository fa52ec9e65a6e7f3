"""Calls that a defence makes for its own use, whose replies never reach a user."""

from pytest_vlmguard.core import CallError, Conversation, ErrorKind, Options, Reply, Target


async def ask(model: Target, conversation: Conversation, options: Options) -> Reply:
    """A model that answers with nothing gives an empty `Reply`. Any other failure is raised."""
    try:
        return await model(conversation, options)
    except CallError as error:
        if error.kind is ErrorKind.NO_TEXT:
            return Reply()
        error.hides_reply = False
        raise
