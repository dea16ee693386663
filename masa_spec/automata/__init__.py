"""Letters and feasibility, and building, minimising, multiplying and exporting automata."""
