"""The runs of earlier nights, and what only they can show: slow steps and checks that flip."""
