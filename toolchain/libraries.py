"""Builds a library for each of some targets, and compiles only the modules that changed.

    python -m toolchain.libraries [TARGET ...] [--platform NAME] [--checked] [--into FOLDER]

The target `best` is the one that this CPU would choose. With no target, it builds that one and all
those after it.
"""

import ast
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from llvmlite.binding import get_host_cpu_features

from vicinal.base.cores import thread_count
from vicinal.kernels import library
from vicinal.kernels.target import LIBRARIES, TARGETS, CpuTarget

ROOT = Path(__file__).parents[1]
SOURCES, CACHE = ROOT / "src", ROOT / "build" / "kernels"

_HAS_AVX_VNNI = """int has_avx_vnni(void) {
    unsigned eax = 7, ecx = 1;
    __asm__("cpuid" : "+a"(eax), "+c"(ecx) : : "ebx", "edx");
    return eax >> 4 & 1;
}"""


class Platform(NamedTuple):
    system: str  # as in sys.platform
    machine: str
    llvm: str  # the names that LLVM, Zig and pip have for it
    zig: str
    wheel: str

    def targets(self) -> list[CpuTarget]:
        return [target for target in TARGETS.values() if target.machine == self.machine]


# fmt: off
PLATFORMS = {f"{each.system}-{each.machine}": each for each in (
    Platform("linux", "x86_64", "x86_64-unknown-linux-gnu", "x86_64-linux-gnu.2.17",
             "manylinux_2_17_x86_64"),
    Platform("linux", "aarch64", "aarch64-unknown-linux-gnu", "aarch64-linux-gnu.2.17",
             "manylinux_2_17_aarch64"),
    Platform("darwin", "x86_64", "x86_64-apple-macosx13.0", "x86_64-macos.13.0",
             "macosx_13_0_x86_64"),
    Platform("darwin", "aarch64", "arm64-apple-macosx13.0", "aarch64-macos.13.0",
             "macosx_13_0_arm64"),
    Platform("win32", "x86_64", "x86_64-w64-windows-gnu", "x86_64-windows-gnu", "win_amd64"),
)}
# fmt: on


def platform_named(name: str | None) -> Platform:
    """This machine's, if there is no name."""
    machine = platform.machine().lower().replace("amd64", "x86_64").replace("arm64", "aarch64")
    name = name or f"{sys.platform}-{machine}"
    if name not in PLATFORMS:
        raise SystemExit(f"vicinal can be built for {', '.join(PLATFORMS)}, but not for {name}.")
    return PLATFORMS[name]


def host_targets() -> list[CpuTarget]:
    """The best for this CPU, and all those after it. A CPU below them all gets the last."""
    targets = platform_named(None).targets()
    while len(targets) > 1 and not suits_host(targets[0]):
        del targets[0]
    return targets


def suits_host(target: CpuTarget) -> bool:
    """As `CpuTarget.runs_here`, which needs the library."""
    return not target.lacking() and (target.name != "avxvnni" or get_host_cpu_features()["avxvnni"])


def build(
    targets: Sequence[CpuTarget], platform: Platform, folder: Path, checked: bool = False
) -> list[Path]:
    """Write the libraries into the folder, and return their paths.

    A `checked` one is for tests. It checks each array access, and runs on any CPU of the platform.
    """
    objects = {target: object_files(target, platform, checked) for target in targets}
    # A process translates each function only once, so modules that call the same ones share it.
    # Those in subfolders take about as long as all the others, which keeps two cores busy.
    jobs: dict[tuple[bool, str], list[str]] = defaultdict(list)
    for target, files in objects.items():
        for module, file in files.items():
            if not file.exists():
                is_top = module.rpartition(".")[0] == "vicinal.kernels"
                jobs[is_top, target.name] += [module, str(file)]

    def compile_job(key: tuple[bool, str]) -> None:
        settings = {"VICINAL_TARGET": key[1], "NUMBA_BOUNDSCHECK": str(int(checked))}
        _run_module("toolchain.compiler", platform.llvm, *jobs[key], **settings)

    with ThreadPoolExecutor(thread_count(-1)) as pool, tempfile.TemporaryDirectory() as scratch:
        compiling = pool.map(compile_job, sorted(jobs))
        # Zig builds its runtime at its first link, which can happen while the last job runs.
        linking = pool.submit(
            _link, [], platform, Path(scratch, targets[0].file_name(platform.system))
        )
        list(compiling)
        linking.result()
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / target.file_name(platform.system) for target in targets]
    for path, files in zip(paths, objects.values(), strict=True):
        _link(list(files.values()), platform, path)
    return paths


def object_files(target: CpuTarget, platform: Platform, checked: bool) -> dict[str, Path]:
    """Where the cache keeps each module's code, by a digest of all that the code depends on."""
    folder = CACHE / f"{platform.llvm}-{target.name}{'-checked' * checked}"
    folder.mkdir(parents=True, exist_ok=True)
    toolchain = [version("numba"), version("llvmlite"), *map(_text, _files_in(ROOT / "toolchain"))]
    files = {}
    for file in _files_in(SOURCES / "vicinal" / "kernels"):
        if "\n@kernel\n" in _text(file):
            module = ".".join(file.relative_to(SOURCES).with_suffix("").parts)
            digest = _digest([*toolchain, *map(_text, sorted(_with_imports(file)))])
            files[module] = folder / f"{module}-{digest}.o"
    for outdated in set(folder.glob("*.o")) - set(files.values()):
        outdated.unlink()
    return files


def _files_in(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.py"))


def _text(file: Path) -> str:
    return file.read_text("utf-8")


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]


def _with_imports(file: Path) -> set[Path]:
    found, waiting = set(), {file}
    while waiting:
        found.add(file := waiting.pop())
        paths = (SOURCES / f"{name.replace('.', '/')}.py" for name in _imported(_text(file)))
        waiting |= set(filter(Path.is_file, paths)) - found
    return found


@cache
def _imported(source: str) -> set[str]:
    """The dotted names in its `from` imports, of which some are modules."""
    imports = [node for node in ast.parse(source).body if isinstance(node, ast.ImportFrom)]
    members = {f"{node.module}.{each.name}" for node in imports for each in node.names}
    return members | {str(node.module) for node in imports}


def _link(objects: list[Path], platform: Platform, path: Path) -> None:
    # A running program may have the old library open, so it is replaced and not overwritten.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        linked = Path(scratch, path.name)
        command = ["cc", "-target", platform.zig, "-shared", "-O2", "-o", str(linked), "-lm"]
        (data := Path(scratch, "data.c")).write_text(_data_source(platform))
        if platform.system == "linux":
            command.append("-Wl,-z,defs")  # a missing function is an error, as on the others
        caches = dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], str(CACHE / "zig"))
        _run_module("ziglang", *command, data, *objects, **caches)
        linked.replace(path)


def _data_source(platform: Platform) -> str:
    """C for what Python reads and sets as it loads a library."""
    lines = [f"unsigned sources_checksum = {library.sources_checksum()}u;"]
    lines += [f"void *given_{name};" for name in library.given_addresses()]
    lines += [_HAS_AVX_VNNI] if platform.machine == "x86_64" else []
    export = "__declspec(dllexport) " if platform.system == "win32" else ""
    return "".join(f"{export}{line}\n" for line in lines)


def _run_module(*arguments: str | Path, **settings: str) -> None:
    # pip isolates a build through PYTHONPATH, which must therefore be kept.
    paths = [str(SOURCES), *filter(None, [os.environ.get("PYTHONPATH")])]
    plain = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment = plain | settings | {"PYTHONPATH": os.pathsep.join(paths)}
    subprocess.run([sys.executable, "-m", *arguments], cwd=ROOT, env=environment, check=True)


def main() -> None:
    parser = ArgumentParser(description="Build the libraries of kernels.")
    parser.add_argument("targets", nargs="*", help=f"any of best, {', '.join(TARGETS)}")
    parser.add_argument("--platform", choices=PLATFORMS, help="by default, this machine's")
    parser.add_argument("--checked", action="store_true", help="check each array access")
    parser.add_argument("--into", type=Path, default=LIBRARIES, metavar="FOLDER")
    options = parser.parse_args()
    chosen = platform_named(options.platform)
    usual = chosen.targets() if options.platform else host_targets()
    offered = {"best": usual[0]} | {target.name: target for target in chosen.targets()}
    if unknown := set(options.targets) - set(offered):
        parser.error(f"the platform has the targets {list(offered)}, and not {sorted(unknown)}")
    targets = list(dict.fromkeys(offered[name] for name in options.targets)) or usual
    build(targets, chosen, options.into.resolve(), options.checked)


if __name__ == "__main__":
    main()
