"""Python imports this as it starts, if the folder is on PYTHONPATH. So subprocesses get the simulated driver too."""

from tests.simulated_cuda.activation import activate

activate()
