"""Works out the figures of a trace, one file per question."""
