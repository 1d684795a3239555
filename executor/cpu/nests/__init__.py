"""Loop nests: those whose trips are independent run on several threads, and across the lanes of vectors."""

from to_static.executor.cpu.nests.scheduling import scheduled_nests

__all__ = ["scheduled_nests"]
