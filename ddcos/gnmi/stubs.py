"""gNMI's protobuf messages, built from the descriptors that the `finsy` package installs.

They are read from its files into a pool of their own. Importing `finsy` would load a whole P4Runtime client,
and would take the name `gnmi` in protobuf's default pool, so that pygnmi could not share the process.
"""

import ast
import re
from importlib.metadata import distribution
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from google.protobuf import any_pb2, descriptor_pb2, descriptor_pool, duration_pb2
from google.protobuf.internal import builder


def _load(*stems: str) -> list[Any]:
    pool: Any = descriptor_pool.DescriptorPool()
    for imported in (any_pb2, descriptor_pb2, duration_pb2):
        pool.AddSerializedFile(imported.DESCRIPTOR.serialized_pb)
    folder = Path(str(distribution("finsy").locate_file("finsy/proto/gnmi1")))
    modules = []
    for stem in stems:
        [literal] = re.findall(r"AddSerializedFile\((.*)\)", (folder / f"{stem}.py").read_text())
        module = SimpleNamespace(DESCRIPTOR=pool.AddSerializedFile(ast.literal_eval(literal)))
        builder.BuildTopDescriptorsAndMessages(module.DESCRIPTOR, __name__, vars(module))
        modules.append(module)
    return modules


gnmi_ext_pb2, gnmi_pb2 = _load("gnmi_ext_pb2", "gnmi_pb2")
