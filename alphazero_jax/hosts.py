"""Many hosts in one run. With a single host, each function here does the obvious."""

import contextlib
import ipaddress
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from alphazero_jax import runtime
from alphazero_jax.errors import RunError, UserError, checks_arguments, first_line

_T = TypeVar("_T")


@checks_arguments
def join_hosts(
    coordinator: str | None = None,
    hosts: int | None = None,
    host: int | None = None,
    *,
    timeout: int = 60,
) -> None:
    """Makes this process one host of many. Call it on each, right after `start_runtime`.

    Without arguments, JAX finds the others on a TPU pod or under Slurm or Open MPI.

    Args:
        coordinator: `ADDRESS:PORT` of host 0.
        hosts: how many there are.
        host: this one's number, from 0.
        timeout: seconds of silence after which a host counts as dead, and the others stop.
    """
    options: dict[str, Any] = {}
    if (coordinator, hosts, host) != (None, None, None):
        if coordinator is None or hosts is None or host is None:
            raise UserError("give all of --coordinator, --hosts and --host, or only --distributed")
        address, _, port = coordinator.rpartition(":")
        if not (address and port.isdecimal() and 0 < int(port) < 2**16):
            raise UserError(f"the coordinator is {coordinator!r}; write it as ADDRESS:PORT")
        if not 0 <= host < hosts:
            raise UserError(f"there is no host {host} among {hosts}; number them from 0")
        options["cluster_detection_method"] = "deactivate"
        if _is_loopback(address):  # By default the coordinator listens on every interface.
            options["coordinator_bind_address"] = coordinator
    if timeout < 1:
        raise UserError(f"the hosts' timeout must be at least 1 second, not {timeout}")
    runtime.drop_default_cache()
    # That service would swallow the SIGTERM on which a run saves and stops.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            hosts,
            host,
            heartbeat_timeout_seconds=timeout,
            shutdown_timeout_seconds=timeout,
            **options,
        )
    except ValueError as error:
        raise UserError(
            f"found no cluster ({first_line(error)}); give --coordinator, --hosts and --host"
        ) from error
    except RuntimeError as error:
        raise RunError(f"cannot join the other hosts: {first_line(error)}") from error


def is_lead() -> bool:
    """Returns whether this host writes the logs."""
    return bool(jax.process_index() == 0)


def from_each(value: Any) -> np.ndarray:
    """Returns every host's small array along a first axis. All must call it, so it is a barrier."""
    if jax.process_count() == 1:
        return np.asarray(value)[None]
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


def gathered(tree: _T) -> _T:
    """Returns NumPy copies of sharded arrays, with the rows of the other hosts too."""
    if jax.process_count() > 1:
        tree = multihost_utils.process_allgather(tree, tiled=True)
    copies: _T = jax.device_get(tree)
    return copies


@contextlib.contextmanager
def losses_as_errors() -> Iterator[None]:
    """Turns an exchange with a host that has gone into an error of one line."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if jax.process_count() == 1 or isinstance(error, UserError):
            raise
        raise RunError(
            f"lost touch with another host ({first_line(error)}); run the same command on every "
            "host to resume"
        ) from error


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Waits for all hosts after a block, and stops them all if it fails on one."""
    try:
        yield
    except (UserError, RunError):
        from_each(True)
        raise
    if (failed := from_each(False)).any():
        raise RunError(f"host {failed.argmax()} has stopped, and names the cause")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address.strip("[]")).is_loopback
    except ValueError:
        return address == "localhost"
