"""Reads the player's position from the emulator's RAM. It is used only for logging, and never as an agent's input.

The addresses come from the AtariARI annotations (Anand et al., arXiv 1906.08226) and the RND authors' code.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PositionProbe:
    """The RAM addresses of the player's position in one game."""

    room_address: int
    x_address: int
    y_address: int
    level_address: int | None = None

    def read_position(self, ram: np.ndarray) -> dict[str, int]:
        """Return `room`, `x` and `y` from `ram`, uint8 (128,). `room` is 100 × level + the room within the level."""
        level = 0 if self.level_address is None else int(ram[self.level_address])
        room = 100 * level + int(ram[self.room_address])
        return {"room": room, "x": int(ram[self.x_address]), "y": int(ram[self.y_address])}


class VentureProbe(PositionProbe):
    """In Venture, `x_address` and `y_address` locate the player in a hall, but the player's arrow in rooms 0 to 7.

    In those rooms, the player's position is read from other addresses and translated to the arrow's origin.
    """

    def read_position(self, ram: np.ndarray) -> dict[str, int]:
        position = super().read_position(ram)
        if ram[self.room_address] < 8:
            position |= {"x": int(ram[79]) - 1, "y": int(ram[20]) + 5}
        return position


PROBES = {
    "MontezumaRevenge": PositionProbe(room_address=3, x_address=42, y_address=43, level_address=57),
    "Pitfall": PositionProbe(room_address=1, x_address=97, y_address=105),
    "PrivateEye": PositionProbe(room_address=92, x_address=63, y_address=97),
    "Venture": VentureProbe(room_address=90, x_address=85, y_address=26),
}
