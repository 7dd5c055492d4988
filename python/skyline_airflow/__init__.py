"""A client for Skyline, and the glue that sizes Airflow's tasks and reports them."""

from .client import Client, SkylineError
from .tasks import Size, reporting, size

__all__ = ["Client", "Size", "SkylineError", "reporting", "size"]
