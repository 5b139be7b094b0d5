import pytest

from .model import Model
from .programs import TENANTS, Support


@pytest.fixture
async def model():
    async with Model() as model:
        yield model


@pytest.fixture
async def service(tmp_path, model):
    async with Support(tmp_path, model, TENANTS) as service:
        yield service
