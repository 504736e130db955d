"""Language models behind one interface: where they are, how they are spoken to, and what they cost."""
