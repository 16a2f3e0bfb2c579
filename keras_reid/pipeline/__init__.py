"""TFX-style components and their runners."""
