"""The shapes that cross HTTP. Commands refuse unknown fields, so that a typo cannot pass for a default."""
