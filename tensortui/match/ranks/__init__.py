"""Runs that were dumped once per rank: joining their shares to fit the other side."""
