"""Runs the benchmarks named, or all of them, and prints one table. Exits with 1 if a target is missed."""

import pkgutil
import sys
from importlib import import_module

import benchmarks
from benchmarks.figures import Figure, report
from ddcos.terminal import warn


def main(wanted: list[str]) -> int:
    names = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if module.name != "__main__"]
    modules = {name: import_module(f"benchmarks.{name}") for name in names}
    known = [name for name, module in modules.items() if hasattr(module, "measure")]
    if unknown := [name for name in wanted if name not in known]:
        warn(f"error: there is no benchmark '{unknown[0]}'; choose from {', '.join(known)}")
        return 2
    figures: list[Figure] = []
    for name in wanted or known:
        warn(f"Measuring {name} ...")
        figures += modules[name].measure()
    report(figures)
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
