from dotenv import dotenv_values

from tradetape_services.stack import control
from tradetape_services.stack.home import Home


def test_a_key_and_its_address_are_remembered_and_replaced_together(tmp_path, monkeypatch):
    def command(**settings):
        with monkeypatch.context() as patched:
            for name, value in settings.items():
                patched.setenv(f"XAI_{name}", value)
            control.share_settings(Home(tmp_path))
        stored = dotenv_values(tmp_path / "secrets" / "gateway.env", interpolate=False)
        return stored.get("XAI_API_KEY"), stored.get("XAI_BASE_URL")

    awkward = "it's $HOME\\n"
    assert command(API_KEY=awkward, BASE_URL="https://proxy.invalid") == (awkward, "https://proxy.invalid")
    assert command() == command(API_KEY=awkward) == (awkward, "https://proxy.invalid")
    assert command(API_KEY="new") == ("new", None)
    assert command(BASE_URL="https://other.invalid") == (None, "https://other.invalid")
    assert command(BASE_URL="") == (None, None)
