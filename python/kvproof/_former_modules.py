"""Keeps old pickles loading. A pickle names the module that defined a class when it was made."""

import sys
from types import ModuleType

FORMER_MODULES = {
    "_conventions": ["Conventions"],
    "_formula": ["Int", "Table", "prove_formula"],
    "_kernel": ["check_kernel"],
    "_manager": ["check_manager"],
    "_pipeline": ["check_pipeline"],
    "_pipeline_harness": ["Pipeline", "Step"],
}


def restore(package: ModuleType) -> None:
    for former, names in FORMER_MODULES.items():
        full_name = f"{package.__name__}.{former}"
        module = sys.modules.setdefault(full_name, ModuleType(full_name))
        vars(module).update({name: getattr(package, name) for name in names})
