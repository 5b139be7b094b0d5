import importlib
import shutil
import sys
from pathlib import Path

import pytest
from postgres import new_database, running_postgres

from thena_journal import Journal


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.servers)])
def database(request, tmp_path):
    """Where a journal can be, on each database."""
    if request.param == "sqlite":
        return str(tmp_path / "journal.db")
    return new_database(request.getfixturevalue("postgres"))


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.db")


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """A copy of the app in `fixtures`, imported, in a folder that is the current one."""
    for name in ("shop.py", "cashier.md"):
        shutil.copy(Path(__file__).with_name("fixtures") / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("shop")
    del sys.modules["shop"]


@pytest.fixture(autouse=True)
def shared_bytecode(tmp_path_factory, monkeypatch):
    """Dozens of processes start, and should not each compile SQLAlchemy."""
    if sys.dont_write_bytecode:
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
