"""Calls that a defence makes for its own use, whose replies never reach a user."""

from pytest_vlmguard.core import CallError, FatalError
from pytest_vlmguard.models import Model, Reply, Request

_NO_TEXT = ("empty reply",)


async def ask(model: Model, request: Request) -> Reply:
    """A model that answers with nothing gives an empty `Reply`. Any other failure is raised."""
    try:
        return await model(request)
    except FatalError:
        raise
    except CallError as error:
        if error.cause in _NO_TEXT:
            return Reply()
        error.role = request.step or error.role
        error.hides_reply = False
        raise
