"""A PyTorch optimizer whose steps are taken, and kept, by a Stepwell server."""

from stepwell.torch._optimizer import RemoteOptimizer

__all__ = ["RemoteOptimizer"]
