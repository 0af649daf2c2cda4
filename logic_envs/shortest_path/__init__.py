"""ShortestPath: walk a graph to a target node."""
