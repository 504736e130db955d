"""`make bench`, or `make bench ONLY=name`. Each module here measures one thing and prints its figures."""

import os
import pkgutil
import platform
import sys
from importlib import import_module
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or names:
    if name not in names:
        sys.exit(f"There is no benchmark {name!r}; choose from {', '.join(names)}.")
    print(f"\n{name}")
    import_module(f"tests.benchmarks.{name}").main()
