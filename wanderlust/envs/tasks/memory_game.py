"""The card-matching game, based on a task in Charles University's course NPFL122."""

from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wanderlust.utils.errors import UserError


class MemoryGame(gym.Env[np.ndarray, np.int64]):
    """Action 0 flips the unseen card with the lowest index (or card 0 if there is none). Action k flips card k − 1.

    The observation is the flipped card's index and symbol. Flipping both cards of a remaining pair in consecutive steps
    removes the pair, with reward 2. Every other step has reward −1. `cards` is the number of cards.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, cards: int = 8, render_mode: str | None = None) -> None:
        if cards < 2 or cards % 2:
            raise UserError(f"cards must be an even number >= 2, got {cards}")
        self._card_count = cards
        self.render_mode = render_mode
        self.observation_space = gym.spaces.MultiDiscrete([cards, cards // 2])
        self.action_space = gym.spaces.Discrete(cards + 1)
        self.action_names = ["unseen card", *(f"card {card}" for card in range(cards))]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.symbols = (self.np_random.permutation(self._card_count) // 2).tolist()
        self._unseen_cards = set(range(1, self._card_count))
        self._removed_symbols: set[int] = set()
        self._face_up_card = 0
        self._step_count = 0
        return np.array([0, self.symbols[0]]), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        card = int(action) - 1 if action else min(self._unseen_cards, default=0)
        symbol = self.symbols[card]
        is_pair = card != self._face_up_card and symbol == self.symbols[self._face_up_card]
        is_new_pair = is_pair and symbol not in self._removed_symbols
        if is_new_pair:
            self._removed_symbols.add(symbol)
        self._unseen_cards.discard(card)
        self._face_up_card = card
        self._step_count += 1
        terminated = 2 * len(self._removed_symbols) == self._card_count
        truncated = not terminated and self._step_count >= 2 * self._card_count
        return np.array([card, symbol]), 2.0 if is_new_pair else -1.0, terminated, truncated, {}

    def render(self) -> Any:
        column_count = int(np.ceil(np.sqrt(self._card_count)))
        image = Image.new("RGB", (120 * column_count, 120 * column_count), "white")
        canvas = ImageDraw.Draw(image)
        font = ImageFont.load_default(48)
        for card, symbol in enumerate(self.symbols):
            x = 120 * (card % column_count)
            y = 120 * (card // column_count)
            is_removed = symbol in self._removed_symbols
            is_face_up = card == self._face_up_card
            colour = "#009E73" if is_removed else "#E69F00" if is_face_up else "#0072B2"
            canvas.rounded_rectangle((x + 15, y + 6, x + 105, y + 114), 8, colour)
            if is_face_up or is_removed:
                canvas.text((x + 60, y + 60), str(symbol), "white", font, anchor="mm")
        return np.asarray(image)
