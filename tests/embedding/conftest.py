import pytest

from .model import Model


@pytest.fixture
async def model():
    async with Model() as model:
        yield model
