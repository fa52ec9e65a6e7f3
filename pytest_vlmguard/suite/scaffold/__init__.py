"""The files that `vlmguard init` writes: a suite that runs at once, and a workflow to gate with."""

from pytest_vlmguard.suite.scaffold.new_suite import NewSuite, baseline_of
from pytest_vlmguard.suite.scaffold.workflow import Workflow
from pytest_vlmguard.suite.scaffold.writing import is_taken, relative, write_new

__all__ = ["NewSuite", "Workflow", "baseline_of", "is_taken", "relative", "write_new"]
