"""Format and parse the text of rules and trees."""
