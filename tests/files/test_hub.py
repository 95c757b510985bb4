from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from huggingface_hub import constants

from rise_fast.backbone.checkpoint import Checkpoint
from rise_fast.errors import WeightsError


@pytest.fixture
def empty_mirror(tmp_path, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield
        server.shutdown()


def test_a_mirror_is_asked_under_a_timeout_of_years(empty_mirror, monkeypatch, capsys):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    with pytest.raises(WeightsError, match="fetching nobody/nothing failed"):
        Checkpoint("nobody/nothing")
    assert "HEAD /config.json" in capsys.readouterr().err  # the server's log
