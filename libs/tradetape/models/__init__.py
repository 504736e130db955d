"""Language models behind one interface. Only the gateway uses them."""
