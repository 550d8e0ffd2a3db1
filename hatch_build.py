"""Leave onnxruntime out of an install that it would fail.

It has no source release, and environment markers cannot tell musl from glibc, or an old system
from a new one. pip, pipx and uv build this project with the Python that is to run it, so here its
own tags can be asked. Without onnxruntime, recall goes by keywords.
"""

import re

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement
from packaging.tags import sys_tags

# The wheels of onnxruntime 1.20 to 1.32, each by the oldest system that it runs on.
WHEELS = re.compile(
    r"cp31[1-4]t?-manylinux_2_27_(x86_64|aarch64)"
    r"|cp31[1-3]-macosx_13_0_(x86_64|arm64)|cp314-macosx_14_0_arm64"
    r"|cp31[1-4]-win_(amd64|arm64)|cp31[12]-win32"
)


def can_install(requirement: Requirement) -> bool:
    if requirement.name != "onnxruntime" or not requirement.marker.evaluate():
        return True  # the marker does the work, and the wheel stays good for other Pythons
    return any(WHEELS.fullmatch(f"{tag.abi}-{tag.platform}") for tag in sys_tags())


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict) -> None:
        wanted = self.config["dependencies"]
        metadata["dependencies"] = [line for line in wanted if can_install(Requirement(line))]
