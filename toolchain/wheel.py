"""The hook by which a wheel, or an editable install, gets its libraries.

With VICINAL_PLATFORM set, the wheel is a release for that platform, and holds all its targets.
"""

import os
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelsHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        sys.path[:0] = [self.root, str(Path(self.root, "src"))]
        from toolchain.libraries import CACHE, SOURCES, build, host_targets, platform_named
        from vicinal.kernels.target import LIBRARIES

        if version == "editable":  # `make kernels` adds the other targets
            build(host_targets()[:1], platform_named(None), LIBRARIES)
            return
        platform = platform_named(release := os.environ.get("VICINAL_PLATFORM"))
        targets = platform.targets() if release else host_targets()
        for path in build(targets, platform, CACHE / platform.wheel):
            place = LIBRARIES.relative_to(SOURCES) / path.name
            build_data["force_include"][str(path)] = place.as_posix()
        build_data.update(pure_python=False, tag=f"py3-none-{platform.wheel}")
