"""These fail if a release of Python moves a private part that the package uses."""

import csv
import weakref

from masa_spec.util.cpython_internals import private_csv_module, remove_if_dead


def test_only_a_dead_reference_is_removed():
    alive = set()
    table = {"alive": weakref.ref(alive), "dead": weakref.ref(set())}
    for key in ("alive", "dead", "absent"):
        remove_if_dead(table, key)
    assert list(table) == ["alive"]


def test_the_private_csv_module_has_a_limit_of_its_own():
    before, module = csv.field_size_limit(), private_csv_module()
    module.field_size_limit(before + 1)
    assert (csv.field_size_limit(), module.field_size_limit()) == (before, before + 1)
