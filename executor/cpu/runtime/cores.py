"""How many threads this process may keep busy."""

import contextlib
import math
import os
from collections.abc import Hashable, Iterator
from pathlib import Path, PurePosixPath


def _groups(root: Path) -> Iterator[Path]:
    """The folders of the process's control group and of those above it, in either version's hierarchy."""
    for line in (root / "proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            # A container may see only its own part of the hierarchy, whose top then has the limit.
            group = PurePosixPath(name.lstrip("/"))
            yield from (root / "sys/fs/cgroup" / controllers / each for each in (group, *group.parents))


def _quotas(group: Path) -> Iterator[float]:
    """In cores. No limit is written as "max" in version 2, and as -1 in version 1."""
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in (group / file).read_text().split())
            if quota > 0 and period > 0:
                yield quota / period


def affinity() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def group_quotas(root: Path = Path("/")) -> dict[Hashable, float]:
    """By the inode of each group, since two containers may have one name for different groups."""
    groups = _groups(root) if (root / "proc/self/cgroup").exists() else ()
    return {(group.stat().st_dev, group.stat().st_ino): quota for group in groups for quota in _quotas(group)}


def allowed_cores(root: Path = Path("/")) -> int:
    """A part of a core does not count: threads that spin would use up the quota, and all be paused."""
    return max(math.floor(min([len(affinity()), *group_quotas(root).values()])), 1)


def thread_count() -> int:
    text = os.environ.get("TO_STATIC_NUM_THREADS")
    if not text:
        return allowed_cores()
    if not text.isdigit() or not 0 < int(text) <= 1024:
        raise ValueError(f"TO_STATIC_NUM_THREADS must be a whole number from 1 to 1024, not {text!r}")
    return int(text)
