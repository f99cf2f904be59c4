import shutil

import pytest

import doorstep
from doorstep.models import registry


@pytest.fixture(scope="session")
def result(history):
    return doorstep.backtest(history, models=["lane-median", "promised"], folds=2)


@pytest.fixture(scope="session")
def history_folder(history, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    history.write(folder)
    return folder


@pytest.fixture
def register(monkeypatch):
    """`registry.register`, undone after the test."""
    monkeypatch.setattr(registry, "_REGISTERED", {})
    return registry.register


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
