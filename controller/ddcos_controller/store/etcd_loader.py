"""Imports the `etcd3` package on a current protobuf.

Its message modules were generated for protobuf 3 and no longer import. The descriptors inside them are
still good, so they are read from the installed files and built into a pool of their own. The other way
out, protobuf's pure-Python runtime, would slow all gNMI in the process a hundredfold.
"""

import ast
import sys
from functools import cache
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from types import ModuleType
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.internal import builder


@cache
def load_etcd3() -> Any:
    pool = descriptor_pool.DescriptorPool()
    for stem in ("kv_pb2", "auth_pb2", "rpc_pb2"):
        source = Path(str(distribution("etcd3").locate_file(f"etcd3/etcdrpc/{stem}.py"))).read_text()
        line = next(line for line in source.splitlines() if "serialized_pb=_b(" in line)
        serialized = ast.literal_eval(line.partition("=_b")[2].rstrip(",")).encode("latin1")
        descriptor = pool.AddSerializedFile(serialized)
        module = ModuleType(f"etcd3.etcdrpc.{stem}")
        vars(module)["DESCRIPTOR"] = descriptor
        builder.BuildMessageAndEnumDescriptors(descriptor, vars(module))
        builder.BuildTopDescriptorsAndMessages(descriptor, module.__name__, vars(module))
        sys.modules[module.__name__] = module
    return import_module("etcd3")
