"""Maze levels as immutable data, and their text format."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wanderlust.utils.errors import UserError, resolve_name
from wanderlust.utils.files import expand_path, read_text

GridCell = tuple[int, int]  # (row, column)
HEADING_SYMBOLS = ">v<^"  # clockwise, so a right turn increments the heading
HEADING_OFFSETS = ((0, 1), (1, 0), (0, -1), (-1, 0))  # the (dy, dx) of a forward move, for each heading
MAX_LEVEL_SIZE = 100  # the maximum height and width, in cells
HELD_OUT_LEVELS = ("Rooms", "FewDoors", "Spiral", "SpiralMirrored", "Winding", "Branches", "Comb", "Forks")
_MAX_FILE_BYTES = 2**16


@dataclass(frozen=True)
class Level:
    """A maze layout. In text, `#` is a wall, `.` floor, `G` the goal, `T` a noisy TV, and an arrow the start."""

    shape: tuple[int, int]
    walls: frozenset[GridCell]
    start: GridCell
    heading: int
    goal: GridCell
    tv_cells: frozenset[GridCell] = frozenset()  # a subset of `walls`

    @classmethod
    def from_text(cls, text: str, allow_tv: bool = False) -> Level:
        """Parse `text`, ignoring whitespace around the level and around each row. `T` requires `allow_tv`."""
        valid_symbols = "#.G" + HEADING_SYMBOLS + "T" * allow_tv
        lines = text.rstrip().split("\n")
        first_line_index = next((index for index, line in enumerate(lines) if line.strip()), 0)
        rows = [line.strip() for line in lines[first_line_index:]]
        width = len(rows[0])
        cells = {
            (y, x): symbol
            for y, row in enumerate(rows[:MAX_LEVEL_SIZE])
            for x, symbol in enumerate(row[:MAX_LEVEL_SIZE])
        }

        def make_error(y: int, x: int, message: str) -> UserError:
            line = lines[first_line_index + y]
            indent = len(line) - len(line.lstrip())
            return UserError(f"line {first_line_index + y + 1}, column {indent + x + 1}: {message}")

        def find_cells(symbols: str) -> list[GridCell]:
            return [cell for cell, symbol in cells.items() if symbol in symbols]

        def find_unique_cell(symbols: str, description: str) -> GridCell:
            matches = find_cells(symbols)
            if len(matches) != 1:
                y, x = matches[1] if matches else (len(rows) - 1, width)
                raise make_error(y, x, f"a level must have exactly one {description}, got {len(matches)}")
            return matches[0]

        for (y, x), symbol in cells.items():
            if symbol not in valid_symbols:
                raise make_error(y, x, f"invalid symbol {symbol!r}, expected one of {' '.join(valid_symbols)}")
        for y, row in enumerate(rows):
            if y == MAX_LEVEL_SIZE:
                raise make_error(y, 0, f"a level must have at most {MAX_LEVEL_SIZE} rows, got {len(rows)}")
            if len(row) > MAX_LEVEL_SIZE:
                raise make_error(y, MAX_LEVEL_SIZE, f"a row must have at most {MAX_LEVEL_SIZE} cells, got {len(row)}")
            if len(row) != width:
                raise make_error(y, min(len(row), width), f"every row must have {width} cells, got {len(row)}")
        start = find_unique_cell(HEADING_SYMBOLS, "start (> v < or ^)")
        goal = find_unique_cell("G", "goal (G)")
        heading = HEADING_SYMBOLS.index(cells[start])
        return cls((len(rows), width), frozenset(find_cells("#T")), start, heading, goal, frozenset(find_cells("T")))

    @classmethod
    def from_flat_indices(cls, size: int, walls: Iterable[int], start: int, heading: int, goal: int) -> Level:
        """Create a `size` × `size` level with `heading`. `walls`, `start` and `goal` are row-major cell indices."""
        wall_cells = frozenset(divmod(wall, size) for wall in walls)
        return cls((size, size), wall_cells, divmod(start, size), heading, divmod(goal, size))

    def compute_shortest_path_length(self) -> int | None:
        """Return the minimum number of forward moves from the start to the goal, or None if it is unreachable."""
        unvisited = set(itertools.product(*map(range, self.shape))) - self.walls
        frontier = {self.start}
        length = 0
        while frontier and self.goal not in frontier:
            unvisited -= frontier
            frontier = {(y + dy, x + dx) for y, x in frontier for dy, dx in HEADING_OFFSETS} & unvisited
            length += 1
        return length if frontier else None

    def __str__(self) -> str:
        symbols = dict.fromkeys(self.walls, "#") | dict.fromkeys(self.tv_cells, "T")
        symbols |= {self.goal: "G", self.start: HEADING_SYMBOLS[self.heading]}
        height, width = self.shape
        return "\n".join("".join(symbols.get((y, x), ".") for x in range(width)) for y in range(height))


def sample_level(size: int, wall_count: int, rng: np.random.Generator) -> Level:
    """Sample a `size` × `size` level from `rng`: `wall_count` walls with replacement, then a free start and goal."""
    walls = set(rng.integers(size**2, size=wall_count).tolist())
    start, goal, *_ = (cell for cell in rng.permutation(size**2).tolist() if cell not in walls)
    return Level.from_flat_indices(size, walls, start, int(rng.integers(4)), goal)


def read_levels(names: Iterable[str]) -> dict[str, Level]:
    """Return levels by label. Each of `names` is a held-out level, or a path with a suffix or a directory component."""
    levels: dict[str, Level] = {}
    for name in names:
        path = expand_path(name)
        if not (path.suffix or len(path.parts) > 1 or name.startswith(".")):
            path = Path(__file__).with_name("held_out") / f"{resolve_name('level', name, HELD_OUT_LEVELS)}.txt"
        text = read_text(path, _MAX_FILE_BYTES)
        # The label is written to CSV files, so special characters are replaced.
        label = "".join(char if char.isalnum() or char in " .-" else "_" for char in path.stem)
        if label in levels:
            raise UserError(f"level names must be unique because they label the results, got {label} twice")
        try:
            levels[label] = Level.from_text(text)
        except UserError as error:
            raise UserError(f"{path}, {error}") from error
    return levels


# A chain of five rooms of 8×8 cells. In SparseMaze, the noisy TV is replaced by walls.
_FIVE_ROOM_LAYOUT = """
    ########################
    #TT....##......##......#
    #TT....##..##..##......#
    #..>.......##..##..#...#
    #..........##......#...#
    #......##..........#...#
    #......##......##......#
    ###################..###
    ###################..###
    #########......##......#
    #########......##......#
    #########......##......#
    #########...G..........#
    #########..............#
    #########......##......#
    ########################
"""
MAZES = {
    "SparseMaze": Level.from_text(_FIVE_ROOM_LAYOUT.replace("T", "#")),
    "NoisyMaze": Level.from_text(_FIVE_ROOM_LAYOUT, allow_tv=True),
}
PARTIAL_MAZE = "Maze"
