"""What the API and the orchestrator share of backtests: reading a study from the record, and issuing its verdict."""
