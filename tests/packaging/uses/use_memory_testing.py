import pytest
from use_memory import Shelf

from thena_memory.testing import StoreSuite


class TestShelf(StoreSuite):
    @pytest.fixture
    def store(self):
        return Shelf()


if __name__ == "__main__":
    # A shelf is too simple for the rest of the suite.
    raise SystemExit(pytest.main([__file__, "--asyncio-mode=auto", "-k", "made_once"]))
