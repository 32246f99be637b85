"""What each column weighs in the distance."""
