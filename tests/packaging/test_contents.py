"""What is in each sdist and wheel."""

import tarfile
import zipfile
from email import message_from_string

import pytest
from distributions import NAMES, folder

pytestmark = [pytest.mark.packaging, pytest.mark.parametrize("name", NAMES)]


def package_files(clone, name):
    source = clone / folder(name)
    files = filter(lambda path: path.is_file(), (source / f"thena_{name}").rglob("*"))
    return {path.relative_to(source).as_posix() for path in files}


def test_the_wheel_holds_the_whole_package_and_nothing_else(name, built, clone):
    with zipfile.ZipFile(built(name)[1]) as wheel:
        files = {file for file in wheel.namelist() if ".dist-info/" not in file}
        [metadata] = [wheel.read(file) for file in wheel.namelist() if file.endswith("/METADATA")]
    assert files == package_files(clone, name)
    assert f"thena_{name}/py.typed" in files
    assert not [file for file in files if "/tests/" in file and file.endswith(".py")]
    described = message_from_string(metadata.decode())
    assert described["Name"] == f"thena-{name}"
    readme = (clone / folder(name) / "README.md").read_text(encoding="utf-8")
    assert described.get_payload().strip() == readme.strip()


def test_the_sdist_holds_what_builds_the_wheel_and_nothing_else(name, built, clone):
    with tarfile.open(built(name)[0]) as sdist:
        files = {file.partition("/")[2] for file in sdist.getnames()}
    expected = package_files(clone, name) | {"PKG-INFO", "README.md", "pyproject.toml"}
    assert files - {".gitignore", "CHANGELOG.md", "LICENSE"} == expected, (
        f"{folder(name)}/pyproject.toml needs [tool.hatch.build.targets.sdist] with "
        f'only-include = ["thena_{name}"]'
    )
