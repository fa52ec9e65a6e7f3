"""Calls that a defence makes for its own use, whose replies never reach a user."""

from pytest_vlmguard.core import CallError
from pytest_vlmguard.judges.labeller import withhold_quotes
from pytest_vlmguard.models import Model, Reply, Request

_NO_TEXT = ("empty reply", "no answer")


async def ask(model: Model, request: Request) -> Reply:
    """A model that answers with nothing gives an empty `Reply`. Any other failure is raised."""
    try:
        return await model(request)
    except CallError as error:
        if error.cause in _NO_TEXT:
            return Reply()
        withhold_quotes(error, [request.text])
        error.hides_reply = False
        raise
