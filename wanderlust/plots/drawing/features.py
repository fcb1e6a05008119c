"""Plot an intrinsic reward's features: their spectrum, a PCA projection, and the highest- and lowest-reward frames."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import SubFigure

from wanderlust.plots.drawing.display_names import escape_mathtext
from wanderlust.plots.drawing.styled_figure import StyledFigure, use_style

_FRAMES_PER_ROW = 6
_MIN_STEP_DISTANCE = 9  # between the frames in a row, since consecutive frames are nearly identical
_ROOM_MARKERS = "osv^Dp"


def compute_pca(features: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """Analyse `features` of shape (N, D).

    Return the covariance's eigenvalues in descending order, the effective rank (Σλ)² / Σλ², and an (N, 2) projection.
    """
    centred = features.astype(float) - features.mean(0, dtype=float)
    centred = centred[:, centred.any(axis=0)]
    left_vectors, singular_values, _ = np.linalg.svd(np.pad(centred, ((0, 0), (0, 2))), full_matrices=False)
    eigenvalues = singular_values**2 / max(len(features) - 1, 1)
    effective_rank = eigenvalues.sum() ** 2 / (eigenvalues**2).sum() if eigenvalues.any() else 0.0
    return eigenvalues, float(effective_rank), np.pad(left_vectors * singular_values, ((0, 0), (0, 2)))[:, :2]


@use_style()
def draw_features(
    title: str,
    features: np.ndarray | None,
    intrinsic_rewards: np.ndarray,
    rooms: np.ndarray,
    frames: Sequence[np.ndarray],
) -> StyledFigure:
    """Draw the analysis of N steps under `title`.

    `features` has shape (N, D), or is None if the model defines none. `intrinsic_rewards` and `rooms` have shape (N,),
    and a negative room means unknown. `frames` has N RGB images.
    """
    figure = StyledFigure((11, 8.5))
    figure.suptitle(escape_mathtext(f"{title}: {len(intrinsic_rewards):,} steps of play"))
    pca_height = 0.2 if features is None else 1.7
    pca_row, highest_row, lowest_row = figure.subfigures(3, height_ratios=[pca_height, 1, 1], squeeze=False)[:, 0]
    if features is None:
        message = "The model defines no features(batch), so there is no spectrum or projection."
        pca_row.suptitle(message, fontsize="medium")
    else:
        _draw_pca(pca_row, features, rooms)

    ascending_steps = np.argsort(intrinsic_rewards, kind="stable")
    frame_rows = ((highest_row, "Most novel", ascending_steps[::-1]), (lowest_row, "Least novel", ascending_steps))
    for row, heading, ranked_steps in frame_rows:
        row.suptitle(heading, fontsize="medium")
        panels = row.subplots(1, _FRAMES_PER_ROW)
        for panel in panels:
            panel.set_axis_off()
        for panel, step in zip(panels, _select_distant_steps(ranked_steps), strict=False):
            panel.imshow(frames[step])
            panel.set_title(f"raw reward {intrinsic_rewards[step]:.3g}", fontsize="small")
    return figure


def _draw_pca(subfigure: SubFigure, features: np.ndarray, rooms: np.ndarray) -> None:
    eigenvalues, rank, points = compute_pca(features)
    spectrum_panel, projection_panel = subfigure.subplots(1, 2)
    eigenvalues = eigenvalues[eigenvalues > 1e-10 * eigenvalues[0]]
    spectrum_panel.plot(np.arange(1, len(eigenvalues) + 1), eigenvalues, color="#0072B2", marker=".")
    spectrum_panel.set(
        title=f"Effective rank {rank:.1f} of {features.shape[1]:,}", xlabel="component", ylabel="variance (eigenvalue)"
    )
    if len(eigenvalues):
        spectrum_panel.set(xscale="log", yscale="log")
    visited_rooms = np.unique(rooms)
    for index, room in enumerate(visited_rooms):
        colour = colormaps["viridis"](0.9 * index / max(len(visited_rooms) - 1, 1))
        marker = _ROOM_MARKERS[index % len(_ROOM_MARKERS)]
        projection_panel.scatter(
            *points[rooms == room].T, s=9, color=colour, marker=marker, label=f"room {room}", alpha=0.7
        )
    projection_panel.set(title="Features, projected", xlabel="first principal component", ylabel="second")
    if visited_rooms[0] >= 0:
        column_count = 1 + len(visited_rooms) // 16
        projection_panel.legend(fontsize="x-small", ncols=column_count, loc="upper left", bbox_to_anchor=(1, 1))


def _select_distant_steps(ranked_steps: np.ndarray) -> list[int]:
    """Return the first `_FRAMES_PER_ROW` of `ranked_steps` that are at least `_MIN_STEP_DISTANCE` apart."""
    selected_steps: list[int] = []
    for step in ranked_steps.tolist():
        if len(selected_steps) < _FRAMES_PER_ROW and all(
            abs(step - other) >= _MIN_STEP_DISTANCE for other in selected_steps
        ):
            selected_steps.append(step)
    return selected_steps
