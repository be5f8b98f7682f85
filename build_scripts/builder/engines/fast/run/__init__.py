"""Runs the steps that compile and link, and stores what they make."""
