"""Small outputs of the real frameworks, and the script that records them."""
