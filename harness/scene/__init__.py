"""What an animation shows where, and when. No pixels are made here."""
