"""The local stack: installing the servers, and supervising them and the services without Docker."""
