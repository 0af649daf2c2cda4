"""BlocksWorld: restack blocks into a goal arrangement."""
