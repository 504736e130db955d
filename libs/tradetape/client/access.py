"""Users' tokens, and signing in to the dashboard."""

from urllib.parse import quote

from tradetape.client.transport import Transport
from tradetape.wire.access import IssuedToken, Role, SignInLink, TokenCommand, TokenView


class AccessMethods(Transport):
    def tokens(self) -> list[TokenView]:
        return self._call("GET", "/tokens", list[TokenView])

    def create_token(self, name: str, role: Role = "viewer") -> IssuedToken:
        return self._command("/tokens", TokenCommand(name=name, role=role), IssuedToken)

    def revoke_token(self, name: str) -> TokenView:
        return self._call("DELETE", f"/tokens/{quote(name, safe='') or '-'}", TokenView)

    def sign_in_link(self) -> SignInLink:
        return self._call("POST", "/sign-in-links", SignInLink)
