import numpy as np
import pytest

from wanderlust.go_explore.archive import Archive, Cell
from wanderlust.go_explore.cells import PlayerPosition
from wanderlust.go_explore.exploration import ArchiveState
from wanderlust.go_explore.go_with_the_winners import GoWithTheWinners
from wanderlust.go_explore.snapshot_store import BLOCK_SIZE
from wanderlust.storage.checkpoints import CheckpointStore

RNG = np.random.default_rng(0)


@pytest.fixture
def archive():
    return Archive(ranked=True, max_bytes=10**9)


def make_state(length, score=0, snapshot=b"snapshot"):
    return ArchiveState(snapshot, bytes(length), PlayerPosition(1, 2), score)


def get_length_and_score(single_cell_archive):
    ((_, state),) = single_cell_archive.sample_entries(1, RNG)
    return len(state.actions), state.score


def test_insert_prefers_score_then_length(archive):
    actual = []
    for length, score in ((9, 0), (10, 0), (8, 0), (5, -1), (20, 1), (20, 1)):
        archive.insert_if_better(Cell(0), make_state(length, score))
        actual.append(get_length_and_score(archive))
    assert actual == [(9, 0), (9, 0), (8, 0), (8, 0), (20, 1), (20, 1)]


def test_consecutive_deaths_allow_replacement(archive):
    archive.insert_if_better(Cell(0), make_state(5))
    for died in [True] * 5 + [False] + [True] * 5:
        archive.update_death_count(Cell(0), make_state(5), died)
    archive.insert_if_better(Cell(0), make_state(9))
    assert get_length_and_score(archive) == (5, 0)
    archive.update_death_count(Cell(0), make_state(5), died=True)
    archive.insert_if_better(Cell(0), make_state(9))
    assert get_length_and_score(archive) == (9, 0)


def test_weights_decay_with_visits_and_rank(archive):
    cells = [
        Cell(0, positive_return=0),
        Cell(0, positive_return=400),
        Cell(0, tile=1, positive_return=400),
        Cell(0, positive_return=100),
        Cell(0, screen_x=1),
        Cell(1),
    ]
    for cell in cells:
        archive.insert_if_better(cell, make_state(9))
    for visited_cells in ([cells[2], cells[3]], [cells[2], Cell(9)], [cells[2]]):
        archive.increment_visits(visited_cells)
    archive.insert_if_better(cells[2], make_state(1))
    # The first room's weights sum to 1.1281, and the other two rooms have one cell each.
    first_room = np.array([0.0256, 1, 1 / 16, 0.16 / 4])
    ranked_within_rooms = np.append(first_room, [1, 1]) / 3.1281, np.append(first_room / 1.1281, [1, 1]) / 3
    ranked_across_rooms = (
        np.append(first_room, [0.0256] * 2) / 1.1793,
        np.append(first_room / 1.1281, [0.0256] * 2) / 1.0512,
    )
    expected = np.mean([*ranked_within_rooms, *ranked_across_rooms], axis=0)
    assert archive.compute_probabilities() == pytest.approx(expected)


def test_low_ranked_room_is_still_sampled(archive):
    for cell in (Cell(1), *(Cell(0, positive_return=value) for value in range(1, 999))):
        archive.insert_if_better(cell, make_state(9))
    assert archive.compute_probabilities()[0] == pytest.approx((1 / (1 + 1 / 0.84) + 1 / 2) / 4)


def test_scenes_of_one_screen_form_one_room(archive):
    for cell in (Cell(0), Cell(1, screen_x=1), Cell(2, screen_x=1), Cell(3, screen_x=1)):
        archive.insert_if_better(cell, make_state(9))
    assert archive.compute_probabilities() == pytest.approx((1 / 4 + np.array([1 / 2, 1 / 6, 1 / 6, 1 / 6])) / 2)


def test_unranked_replacement_resets_visits():
    archive = Archive(ranked=False, max_bytes=10**9)
    for scene in (0, 1):
        archive.insert_if_better(Cell(scene), make_state(9))
    for _ in range(3):
        archive.increment_visits([Cell(0), Cell(1)])
    archive.insert_if_better(Cell(1), make_state(8))
    assert archive.compute_probabilities() == pytest.approx([1 / 3, 2 / 3])


def test_eviction_removes_least_probable_cells():
    archive = Archive(ranked=True, max_bytes=30_000)
    for tile in range(100):
        archive.insert_if_better(Cell(0, tile=tile), make_state(1, snapshot=RNG.bytes(500)))
        archive.increment_visits([Cell(0, tile=earlier_tile) for earlier_tile in range(tile)])
    archive.evict_cells()
    remaining_tiles = {cell.tile for cell, _ in archive.sample_entries(5000, RNG)}
    assert 20_000 < archive.byte_count <= 30_000
    assert remaining_tiles == set(range(100 - len(archive), 100))


def test_blocks_are_written_once_and_deleted(archive, tmp_path):
    checkpoints = CheckpointStore(tmp_path)
    migrated_sections = {"logs": {}, "episodes": {}, "envs": None, "agent": {"learners": {}}}
    inodes = {}
    archive.insert_if_better(Cell(1), make_state(3, snapshot=b"never replaced"))
    for step in range(12):
        for index in range(BLOCK_SIZE // 2):
            archive.insert_if_better(Cell(0, tile=index % 7), make_state(2, step * BLOCK_SIZE + index, RNG.bytes(9)))
        archive.evict_cells()
        checkpoints.save_checkpoint(step, archive.state_dict() | migrated_sections, keep_count=2)
        for block_path in checkpoints.directory.glob("archive-*.blocks"):
            assert inodes.setdefault(block_path, block_path.stat().st_ino) == block_path.stat().st_ino
    assert len(inodes) == 6
    assert len(list(checkpoints.directory.glob("*.blocks"))) <= 3

    loaded = Archive(ranked=True, max_bytes=10**9)
    loaded.load_state_dict(CheckpointStore(tmp_path).load_latest_checkpoint(for_resume=True))
    assert loaded.sample_entries(99, np.random.default_rng(1)) == archive.sample_entries(99, np.random.default_rng(1))
    assert loaded.byte_count == archive.byte_count


def test_dead_particles_move_to_the_winner(archive):
    start = (Cell(0), make_state(0))
    visited = (Cell(1), make_state(1, score=5))
    winner = (Cell(2), make_state(2, score=5))
    low_scoring = (Cell(3), make_state(3, score=1))
    archive.insert_if_better(*visited)
    archive.increment_visits([Cell(1)])
    selection = GoWithTheWinners()
    selection.reset_particles(start, env_count=4)

    selection.update_particles([visited, None, winner, low_scoring], archive, RNG)
    assert selection.get_starts() == [[visited, winner], [winner, winner], [winner, winner], [low_scoring, winner]]

    selection.update_particles([None] * 4, archive, RNG)  # the whole group backtracks
    assert selection.get_starts() == [[start, start]] * 4
