"""Results as text, JSON and CSV, and progress on the terminal. Nothing is computed here."""
