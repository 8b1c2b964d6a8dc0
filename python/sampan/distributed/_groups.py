"""Joining the job, and its groups of processes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, ClassVar

from sampan import _C
from sampan.distributed._environment import launcher_variables, mark_joined

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "new_group",
]

_DEFAULT_TIMEOUT = timedelta(minutes=30)


class Backend(str):
    """Tensors on the CPU always go through MPI. With "nccl", those on a GPU go through NCCL."""

    GLOO = "gloo"
    MPI = "mpi"
    NCCL = "nccl"


class ProcessGroup:
    """Some of the job's processes, this one among them. `new_group` makes one."""

    def __init__(self, core: _C._Group, backend: str) -> None:
        self._core = core
        self._backend = backend
        self._ranks = core.ranks()
        self.group_name = core.name()

    def rank(self) -> int:
        """This process's position in the group."""
        return self._core.rank()

    def size(self) -> int:
        """The number of processes."""
        return len(self._ranks)

    def __deepcopy__(self, memo: Any) -> ProcessGroup:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a process group cannot be pickled; save the state_dict() of what holds it")

    def __repr__(self) -> str:
        return f"ProcessGroup({self.group_name!r}, ranks={self._ranks})"


class GroupMember:
    """`WORLD` is the group of all processes, once `init_process_group` has made it."""

    WORLD: ClassVar[ProcessGroup | None] = None
    # Typed as a group, because every function that takes a group takes it too.
    NON_GROUP_MEMBER: ClassVar[Any] = -100


group = GroupMember


def is_outside(group: object) -> bool:
    return isinstance(group, int) and group == GroupMember.NON_GROUP_MEMBER


def resolve(group: ProcessGroup | None) -> ProcessGroup:
    """The world, if `group` is None."""
    if GroupMember.WORLD is None:
        raise ValueError("the default process group is not initialized; call init_process_group")
    if is_outside(group):
        raise ValueError(f"rank {get_rank()} is not in the group")
    if group is not None and not isinstance(group, ProcessGroup):
        raise TypeError(f"expected a ProcessGroup, but got {type(group).__name__}")
    return group or GroupMember.WORLD


def seconds(timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, but it is {timeout!r}")
    return timeout.total_seconds()


def _uses_nccl(caller: str, backend: str) -> bool:
    names = [part.rpartition(":")[2] for part in str(backend).lower().split(",")]
    if not set(names) <= {"gloo", "mpi", "nccl"}:
        raise ValueError(f"{caller}: backend must be 'mpi', 'gloo' or 'nccl', not {backend!r}")
    return "nccl" in names


def _refuse(caller: str, **arguments: object) -> None:
    for name, value in arguments.items():
        if value:
            raise NotImplementedError(f"{caller}: {name} is not supported")


def _mpich_library() -> bytes:
    if not launcher_variables():
        return b""
    from sampan.distributed._launch import wheel_file

    return os.fsencode(wheel_file("libmpi.so.12") or "")


def is_available() -> bool:
    """True: a single process needs no MPI."""
    return True


def is_gloo_available() -> bool:
    """True: the name "gloo" is accepted, and stands for MPI."""
    return True


def is_mpi_available() -> bool:
    """True: MPI is supported. Its library is looked for when several processes join."""
    return True


def is_nccl_available() -> bool:
    """Whether there is a GPU for NCCL or RCCL, whose library is looked for on first use."""
    from sampan import cuda

    return bool(cuda.is_available())


def is_initialized() -> bool:
    """Whether `init_process_group` has been called."""
    return GroupMember.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: None = None,
    group_name: str = "",
    pg_options: None = None,
    device_id: Any = None,
) -> None:
    """Join the other processes that the launcher started.

    MPI finds them, so `init_method` has nothing to decide and no address is contacted. `rank` and
    `world_size`, or else RANK and WORLD_SIZE, must be MPI's.
    """
    _refuse("init_process_group", store=store, group_name=group_name, pg_options=pg_options)
    if init_method is not None and init_method.partition("://")[0] not in ("env", "tcp", "file"):
        raise ValueError(f"init_process_group: unknown init_method {init_method!r}")
    core = _C._Group.init(
        seconds(_DEFAULT_TIMEOUT if timeout is None else timeout),
        None if rank == -1 else rank,
        None if world_size == -1 else world_size,
        _uses_nccl("init_process_group", backend or "nccl"),
        _mpich_library(),
    )
    mark_joined()
    GroupMember.WORLD = ProcessGroup(core, (backend or "mpi").lower())


def new_group(
    ranks: Iterable[int] | None = None,
    timeout: timedelta | None = None,
    backend: str | None = None,
    pg_options: None = None,
    use_local_synchronization: bool = False,
) -> ProcessGroup:
    """A group of these ranks, or of all. Every process must call it, with the same ranks.

    Those left out get `GroupMember.NON_GROUP_MEMBER`, with which collectives do nothing.
    """
    _refuse("new_group", pg_options=pg_options, use_local_synchronization=use_local_synchronization)
    world = resolve(None)
    core = _C._Group.make(
        world._ranks if ranks is None else list(ranks),
        None if timeout is None else seconds(timeout),
        None if backend is None else _uses_nccl("new_group", backend),
    )
    outside: ProcessGroup = GroupMember.NON_GROUP_MEMBER
    return ProcessGroup(core, (backend or world._backend).lower()) if core else outside


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Wait for a group's collectives and end it; by default, every group."""
    if is_outside(group):
        return
    ended = resolve(group)
    try:
        ended._core.destroy()
    finally:
        if ended is GroupMember.WORLD:
            GroupMember.WORLD = None


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's position in the group, or -1 if it is not in it."""
    return -1 if is_outside(group) else resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of processes in the group, or -1 if this one is not in it."""
    return -1 if is_outside(group) else resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was made with."""
    return resolve(group)._backend


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """Each member's rank in the world."""
    return list(resolve(group)._ranks)


def get_group_rank(group: ProcessGroup | None, global_rank: int) -> int:
    """The position in the group of a rank of the world."""
    found = resolve(group)
    if global_rank not in found._ranks:
        raise ValueError(f"rank {global_rank!r} is not in {found}")
    return found._ranks.index(global_rank)


def get_global_rank(group: ProcessGroup | None, group_rank: int) -> int:
    """The rank in the world of a position in the group."""
    found = resolve(group)
    if not 0 <= group_rank < found.size():
        raise ValueError(f"{found} has no member {group_rank}")
    return found._ranks[group_rank]
