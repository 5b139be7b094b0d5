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
