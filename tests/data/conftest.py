import pytest

from vicinal.data.options import FileFormat, FileOptions
from vicinal.data.read import read_training_data


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a training file."""

    def read_content(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        said = {name: options.pop(name) for name in FileOptions.__annotations__ if name in options}
        return read_training_data(path, file_format=FileFormat(**said), **options)

    return read_content
