"""The best possible return of a MiniGrid task, from a breadth-first search over the full grid.

It models walls, doors, keys, a goal and a ball. No shortest plan closes a door, or drops a key while a door
is still locked, so the search omits those actions.
"""

import collections
import functools
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

import gymnasium as gym

from wanderlust.envs.minigrid.tasks import register_tasks

LEVEL_COUNT = 200
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE = range(6)
_DIRECTION_OFFSETS = ((1, 0), (0, 1), (-1, 0), (0, -1))
Position = tuple[int, int]


class PlannerState(NamedTuple):
    position: Position
    direction: int
    carrying: bool
    key_position: Position | None  # None while it is carried
    closed_doors: frozenset[Position]


@functools.cache
def compute_best_return(task: str, level_count: int = LEVEL_COUNT) -> float:
    """Return the mean return of a shortest plan in `task`, over the seeds below `level_count`."""
    register_tasks()
    returns = []
    with gym.make(task) as env:
        for seed in range(level_count):
            env.reset(seed=seed)
            returns.append(sum(float(env.step(action)[1]) for action in find_shortest_plan(env.unwrapped)))
    return statistics.fmean(returns)


def find_shortest_plan(grid_env: Any) -> list[int]:
    cells = {(x, y): grid_env.grid.get(x, y) for x in range(grid_env.width) for y in range(grid_env.height)}
    objects = {position: cell for position, cell in cells.items() if cell}
    key_position = next((position for position, grid_object in objects.items() if grid_object.type == "key"), None)
    doors = frozenset(
        position for position, grid_object in objects.items() if grid_object.type == "door" and not grid_object.is_open
    )
    initial_state = PlannerState(
        (int(grid_env.agent_pos[0]), int(grid_env.agent_pos[1])), grid_env.agent_dir, False, key_position, doors
    )
    plans: dict[PlannerState, list[int]] = {initial_state: []}
    queue = collections.deque([initial_state])
    while queue:
        for action, successor in _list_successors(state := queue.popleft(), objects):
            if successor is None:
                return [*plans[state], action]
            if successor not in plans:
                plans[successor] = [*plans[state], action]
                queue.append(successor)
    raise ValueError(f"breadth-first search found no plan from {initial_state}")


def _list_successors(state: PlannerState, objects: dict[Position, Any]) -> Iterator[tuple[int, PlannerState | None]]:
    """Yield each useful action with its successor state, which is None for the goal."""
    yield LEFT, state._replace(direction=(state.direction - 1) % 4)
    yield RIGHT, state._replace(direction=(state.direction + 1) % 4)
    (x, y) = state.position
    (dx, dy) = _DIRECTION_OFFSETS[state.direction]
    front_position = x + dx, y + dy
    cell_type = (
        objects[front_position].type if front_position in objects and objects[front_position].type != "key" else "floor"
    )
    if front_position == state.key_position:
        yield PICK_UP, state._replace(carrying=True, key_position=None)
    elif front_position in state.closed_doors:
        if state.carrying or not objects[front_position].is_locked:
            yield TOGGLE, state._replace(closed_doors=state.closed_doors - {front_position})
    elif cell_type in ("floor", "door"):
        yield FORWARD, state._replace(position=front_position)
        if cell_type == "floor" and state.carrying and not any(objects[door].is_locked for door in state.closed_doors):
            yield DROP, state._replace(carrying=False, key_position=front_position)
    elif cell_type == "goal":
        yield FORWARD, None
    elif cell_type == "ball" and not state.carrying:
        yield PICK_UP, None
