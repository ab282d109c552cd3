"""The thesis's models that align their views by consensus (Zhu 2019)."""
