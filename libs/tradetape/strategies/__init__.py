"""Strategies as data, and the one interpreter that runs, resumes and replays them. No I/O."""
