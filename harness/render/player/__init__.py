"""The interactive player: one HTML file that needs nothing else. `docs/player.md` describes it."""

from harness.render.player.page import player_page, write_player

__all__ = ["player_page", "write_player"]
