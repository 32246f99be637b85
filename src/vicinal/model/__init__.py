"""The protocol: split, learn, freeze, test once, and store. It knows no input format."""
