"""The rules that tell a bug from noise."""
