"""What is particular to NVIDIA's apex. Start at package.py."""
