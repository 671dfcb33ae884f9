"""Language models: finding and converting their files, and text on top of the engine's tokens."""
