"""Commands and answers about who may use the API."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

# Each role may do all that the one before it may.
Role = Literal["viewer", "operator", "approver"]
ROLES: tuple[Role, ...] = get_args(Role)
# The name of the token that the stack made for itself.
STACK_TOKEN = "stack"


class TokenCommand(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w.@-]{0,59}\Z")]
    role: Role = "viewer"


class TokenView(Struct, frozen=True, kw_only=True):
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None


class IssuedToken(Struct, frozen=True, kw_only=True):
    """The only time that the token is shown. Its hash alone is kept."""

    name: str
    role: Role
    token: str


class SignInLink(Struct, frozen=True, kw_only=True):
    """Signs one browser in, once, with the role of the token that asked for it."""

    url: str
    expires_at: datetime
