"""Runs the programs that preprocess, compile and link, and stores what they make."""
