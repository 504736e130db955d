"""The services, each its own process, and the CLI and local stack that start them."""
