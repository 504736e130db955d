"""From `provider:name` to a server and its key. Light enough for the CLI to import."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from tradetape import settings
from tradetape.errors import BadInput

RULES = "rules"
# The settings that only the gateway may hold.
VARIABLES = ("CUSTOM_BASE_URL", "CUSTOM_API_KEY")


@dataclass(frozen=True)
class Endpoint:
    model: str
    name: str
    base_url: str = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def address(self) -> str:
        """Safe to show: the rest of a URL may hold credentials."""
        return urlsplit(self.base_url).netloc.rpartition("@")[2]

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def endpoint(model: str) -> Endpoint:
    provider, _, name = model.partition(":")
    if provider != "custom" or not name:
        raise BadInput("unknown_model", f"There is no model {model!r}; use rules or custom:NAME.")
    base_url = settings.setting("CUSTOM_BASE_URL")
    if not base_url or not base_url.startswith(("http://", "https://")):
        message = f"{model} needs CUSTOM_BASE_URL; set it to the server's address, such as http://127.0.0.1:8080/v1."
        raise BadInput("model_not_configured", message)
    found = Endpoint(model, name, base_url.rstrip("/"), settings.setting("CUSTOM_API_KEY"))
    if settings.offline() and not found.is_local:
        raise BadInput("offline", f"{found.address} is not on this machine; set TRADETAPE_OFFLINE=0 to use it.")
    return found
