"""The folder that `vicinal pca` writes."""

import os
from pathlib import Path

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, claim, replacing
from vicinal.base.progress import task
from vicinal.components.measure import Components
from vicinal.components.show import FILES, contents


def check_folder(folder: Path, data: Path, overwrite: bool) -> None:
    """Refuse a folder that cannot or must not be written, before any work is done."""
    if data.is_dir() and folder.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"The results would go to {folder}, among the pictures, and later be read as such. "
            "Give --out a folder somewhere else."
        )
    for name in FILES:
        claim(folder / name, overwrite=overwrite)
    if not os.path.lexists(folder):
        check_destination(folder)
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out the name of a folder.")
    for path in (folder / name for name in FILES):
        check_destination(path)
        # These formats bear no maker's mark, so even a familiar name may hold someone's work.
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another folder for --out, or add --overwrite.")


def write_results(result: Components, folder: Path) -> list[Path]:
    """Write the codes, the tables and the charts, and return their paths."""
    folder.mkdir(exist_ok=True)
    files = contents(result)
    with task("Writing the results", len(files)) as advance:
        for name, content in files.items():
            with replacing(folder / name) as stream:
                stream.writelines(content(result))
            advance(1)
    return [folder / name for name in files]
