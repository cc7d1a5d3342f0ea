"""How much memory this process and its children may take."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def available_mb() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_cgroup_limits()]) >> 20


def _cgroup_limits() -> Iterator[int]:
    """Yield the limit in bytes of this process's cgroup, and of each group above it."""
    for line in _read(OWN_CGROUPS).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:  # version 2
            root, name = CGROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = CGROUPS / controllers, "memory.limit_in_bytes"
        else:
            continue
        # A container may be told the host's name for its group, yet see that group as the root.
        own = PurePath(group.lstrip("/"))
        limits = (_read(root / folder / name).strip() for folder in [own, *own.parents])
        yield from (int(limit) for limit in limits if limit.isdigit())


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
