"""The two kinds of failure that are not bugs."""

from importlib.util import find_spec


class UserError(Exception):
    """Something that the user must fix. The message names the cause, and the run stops."""


class InfrastructureError(Exception):
    """A fault that outlasted its retries. It says nothing about a model's answer or script."""


def require_train_extra(what: str) -> None:
    if not all(map(find_spec, ("torch", "transformers", "trl", "peft"))):
        raise UserError(f"{what} needs the train extra: in the checkout, run pip install '.[train]'")
