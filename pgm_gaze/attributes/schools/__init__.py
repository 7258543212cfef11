"""Schools of thought: groups of viewers who interpret an attribute alike."""
