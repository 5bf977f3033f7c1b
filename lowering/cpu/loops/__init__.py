"""From scheduled stages to loop nests."""
