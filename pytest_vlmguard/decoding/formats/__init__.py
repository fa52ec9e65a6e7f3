"""Encodings that show themselves by their shape. The leak matcher and `unmask` share them."""
